/**
 * `run` and `startProxy` set this variable for the programs behind them, to their `Diversion` as JSON. A gate that
 * finds it set knows that another gate lies between it and the sites.
 */
export const RUN_VARIABLE = 'GATED_FETCH_RUN';
