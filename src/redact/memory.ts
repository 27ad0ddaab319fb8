import { clearInterval, setInterval } from 'node:timers';
import { type Work, waitFor } from './work.js';

// One budget of memory for all the documents that a process holds. A body that would pass it waits, and so stops
// reading from its socket. One body at a time may overdraw the budget, or bodies that each hold a part of it would
// wait for one another for ever.

const BUDGET_BYTES = 256 * 1024 * 1024;
const CHECK_INTERVAL_MS = 1000;

interface Request {
  account: MemoryAccount;
  bytes: number;
  grant(): void;
}

let usedBytes = 0;
let overdrawn: MemoryAccount | null = null;
let waiting: Request[] = [];
let checker: NodeJS.Timeout | undefined;

function grantRequests(): void {
  // The body that holds the most is the nearest to its end, and frees the most there.
  waiting.sort((one, other) => other.account.bytes - one.account.bytes);
  while (waiting[0]?.account.tryToTake(waiting[0].bytes)) waiting.shift()?.grant();
  if (waiting.length > 0) checker ??= setInterval(passOverdraftOn, CHECK_INTERVAL_MS);
  else checker = void clearInterval(checker);
}

/** A body whose site is slow, or whose reader has stopped, must not hold up all the others. */
function passOverdraftOn(): void {
  if (!overdrawn?.isWorking) overdrawn = null;
  grantRequests();
}

/** What one body holds, with all that is nested in it. */
export class MemoryAccount {
  bytes = 0;
  /** False while the body waits for its next chunk. */
  isWorking = false;

  /** Waits until the budget has room. */
  *take(bytes: number): Work<void> {
    if ((waiting.length === 0 || overdrawn === this) && this.tryToTake(bytes)) return;
    const inLine = (grant: () => void): void => {
      waiting.push({ account: this, bytes, grant });
      grantRequests();
    };
    yield* waitFor(() => new Promise<void>(inLine));
  }

  tryToTake(bytes: number): boolean {
    if (usedBytes + bytes > BUDGET_BYTES) {
      overdrawn ??= this;
      if (overdrawn !== this) return false;
    }
    usedBytes += bytes;
    this.bytes += bytes;
    return true;
  }

  giveBack(bytes: number): void {
    usedBytes -= bytes;
    this.bytes -= bytes;
    if (this.bytes === 0 && overdrawn === this) overdrawn = null;
    if (waiting.length > 0) grantRequests();
  }

  /** Gives everything back, and leaves the line. */
  close(): void {
    const wasWaiting = waiting.length > 0;
    waiting = waiting.filter(({ account }) => account !== this);
    this.giveBack(this.bytes);
    if (wasWaiting) grantRequests();
  }
}
