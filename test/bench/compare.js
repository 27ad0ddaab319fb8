const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The worst ratio beside the best. */
export const rangeOf = (ratios) => `${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)}`;

/** Work that another process does may time itself, and give `{ ms }`. */
async function time(work) {
  const start = performance.now();
  return (await work())?.ms ?? performance.now() - start;
}

/**
 * Times two functions that do the same work, in alternating rounds after those that warm up. It returns how many
 * times faster ours is, as the median of the rounds' ratios. Given a title, it prints that with their range.
 */
export async function compare({ title, ours, theirs, rounds = 11, warmUps = 1 }) {
  const [ratios, ourTimes] = [[], []];
  for (let round = -warmUps; round < rounds; round++) {
    const first = round % 2 === 0 ? await time(ours) : null;
    const theirMs = await time(theirs);
    const ourMs = first ?? (await time(ours));
    if (round < 0) continue;
    ratios.push(theirMs / ourMs);
    ourTimes.push(ourMs);
  }
  const [ratio, ms] = [median(ratios), median(ourTimes)];
  if (title) console.log(`${title}: ${ratio.toFixed(2)}× (${rangeOf(ratios)}; ours ${ms.toFixed(1)} ms a round)`);
  return ratio;
}
