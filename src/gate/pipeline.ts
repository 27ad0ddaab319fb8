import { Stream } from 'node:stream';
import { streamOf, watchStream } from '../http/body.js';
import type { GateResponse, OnSent, Transport } from '../http/message.js';
import type { ArchiveSteps, Exchange, Step } from './exchange.js';
import { admit, admitOnly, admitReplay, admitRobots, PermitRevoked } from './steps/admit.js';
import { collect, decode, hashResponse, limitSize } from './steps/body.js';
import { obeyPage } from './steps/obey-page.js';
import { record } from './steps/record.js';
import { redact } from './steps/redact.js';
import { identify, limitTime, sign } from './steps/request.js';
import { refuseStandInUploads, restoreAddresses } from './steps/stand-ins.js';

/** Outermost first: a request passes them from left to right, and its response comes back the other way. */
const stepsWith = (archive: ArchiveSteps): readonly Step[] => [
  restoreAddresses,
  ...archive.outer,
  record,
  obeyPage,
  redact,
  hashResponse,
  limitSize,
  decode,
  collect,
  refuseStandInUploads,
  admit,
  limitTime,
  identify,
  ...archive.inner,
  sign,
];

/** robots.txt is not redacted, and its record waits until the file has been read. */
const ROBOTS_STEPS: readonly Step[] = [decode, collect, admitRobots, limitTime, identify, sign];

/** With an archive as the transport, there is no site to pace, and nothing to record. */
const REPLAY_STEPS: readonly Step[] = [obeyPage, redact, limitSize, collect, admitReplay];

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
    revoked = new PermitRevoked('The host is paused');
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

async function run(steps: readonly Step[], first: Exchange, transport: Transport): Promise<GateResponse> {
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

/** Takes a request through the steps and its transport. */
export function runPipeline(exchange: Exchange): Promise<GateResponse> {
  const { client, gate } = exchange;
  const { replay } = gate.stores;
  if (replay) return run(REPLAY_STEPS, exchange, replay.transport);
  return run(client.kind === 'robots' ? ROBOTS_STEPS : stepsWith(gate.stores.archiveSteps), exchange, client.transport);
}

/** Sends nothing, but a refusal is recorded and thrown as if the request were to be sent. */
export async function runAdmission(exchange: Exchange): Promise<void> {
  if (!exchange.gate.stores.replay) await run([record, admitOnly], exchange, exchange.client.transport);
}
