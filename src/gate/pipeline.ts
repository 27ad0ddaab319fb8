import { Stream } from 'node:stream';
import { streamOf, watchStream } from '../http/body.js';
import type { GateResponse, OnSent, Transport } from '../http/message.js';
import type { Exchange, Features, Step } from './exchange.js';
import type { Settings } from './settings.js';
import { admit, admitOnly, admitReplay, admitRobots, PermitRevoked } from './steps/admit.js';
import { collect, decode, hashResponse, limitSize } from './steps/body.js';
import { record } from './steps/record.js';
import { redact } from './steps/redact.js';
import { identify, limitTime } from './steps/request.js';
import { refuseStandInUploads, restoreAddresses } from './steps/stand-ins.js';

/** One gate's lists of steps. A request passes a list from first to last, and its response comes back the other way. */
export interface Pipeline {
  pages: readonly Step[];
  /** robots.txt is not redacted, and its record waits until the file has been read. */
  robots: readonly Step[];
  /** For a URL that must be allowed, though nothing is sent to it. */
  admission: readonly Step[];
}

const when = (isUsed: boolean, step: Step): Step[] => (isUsed ? [step] : []);

/** Gives a gate only the steps that its options call for. `records` is true if an archive or `onRecord` takes records. */
export function composePipeline(settings: Settings, features: Features, records: boolean): Pipeline {
  const {
    stores: { archiveSteps, replay },
    signals,
    signingSteps,
  } = features;
  const redacts = settings.createRedactor !== null;
  const limitsSize = settings.maxBodyBytes < Infinity;
  const judgeBody = [...(signals?.steps ?? []), ...when(redacts, redact)];
  if (replay) {
    // With an archive as the transport, there is no site to pace, and nothing to record.
    const steps = [...judgeBody, ...when(limitsSize, limitSize), collect, admitReplay];
    return { pages: steps, robots: steps, admission: [] };
  }
  return {
    pages: [
      ...when(redacts, restoreAddresses),
      ...archiveSteps.outer,
      ...when(records, record),
      ...judgeBody,
      ...when(records, hashResponse),
      ...when(limitsSize, limitSize),
      decode,
      collect,
      ...when(redacts, refuseStandInUploads),
      admit,
      limitTime,
      identify,
      ...archiveSteps.inner,
      ...signingSteps,
    ],
    robots: [decode, collect, admitRobots, limitTime, identify, ...signingSteps],
    admission: [...when(records, record), admitOnly],
  };
}

/** Hands the request to the transport, and tells its permit when it is written. */
async function transmit({ request, gate, signal, trace }: Exchange, transport: Transport): Promise<GateResponse> {
  gate.throwIfStopped(signal);
  const { permit } = trace;
  const sent = { request, at: Date.now() };
  let revoked: PermitRevoked | undefined;
  const onSent: OnSent = (cancel) => {
    sent.at = Date.now();
    // A streamed body cannot be sent again, so send it anyway.
    if (!cancel || !permit?.revoked || request.body instanceof Stream) return permit?.sent();
    revoked = new PermitRevoked('The host has asked for a wait');
    trace.sent = null;
    cancel(revoked);
  };
  trace.sent = sent;
  let response: GateResponse;
  try {
    response = await transport(request, signal, onSent);
  } catch (error) {
    // A transport may have wrapped our error in one of its own.
    throw revoked ?? error;
  }
  const source = streamOf(response.body);
  trace.answer = { head: { status: response.status, headers: response.headers }, at: Date.now(), source };
  // Whoever reads the body hears of its error, but nobody may be reading yet.
  if (source)
    watchStream(
      source.on('error', () => {}),
      signal,
      () => source.destroy(signal.reason),
    );
  return response;
}

/** Takes a request through the steps and its transport. */
export async function runSteps(steps: readonly Step[], first: Exchange): Promise<GateResponse> {
  const transport = first.gate.stores.replay?.transportTo(first.client.server) ?? first.client.transport;
  const from = (index: number, exchange: Exchange): Promise<GateResponse> =>
    steps[index]?.(exchange, (request) => from(index + 1, request ? { ...exchange, request } : exchange)) ??
    transmit(exchange, transport);
  try {
    return await from(0, first);
  } catch (error) {
    first.trace.answer?.source?.destroy();
    throw error;
  }
}
