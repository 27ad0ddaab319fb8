import { createHash, type Hash } from 'node:crypto';
import { PassThrough, Stream } from 'node:stream';
import { type GateRequest, headerNamed } from '../http/message.js';
import { type Chunk, contentOf, isChunks, tapBody } from '../http/request-body.js';

// An archive never keeps a request's body. It keeps the body's hash, which tells one POST to a URL from another.

/** Leaves out a multipart boundary, which clients choose at random. */
class BodyHash {
  private readonly hash: Hash = createHash('sha256');
  private readonly boundary: string | undefined;
  /** The end of the last chunk, in which a boundary may have begun. */
  private held = '';

  constructor({ headers, body }: GateRequest) {
    // axios sets the header for the form-data package later than the gate sees it.
    this.boundary =
      (body as { getBoundary?(): string } | null)?.getBoundary?.() ??
      /\bboundary="?([^";\s]+)/i.exec(String(headerNamed(headers, 'content-type')))?.[1];
  }

  update(chunk: Chunk): void {
    if (!this.boundary) return void this.hash.update(chunk);
    const parts = (this.held + Buffer.from(chunk).toString('latin1')).split(this.boundary);
    const last = parts.pop() as string;
    this.held = last.slice(-this.boundary.length);
    this.hash.update(parts.join('') + last.slice(0, last.length - this.held.length), 'latin1');
  }

  end(): string {
    return this.hash.update(this.held, 'latin1').digest('hex');
  }
}

/** False for a plain GET or HEAD, which its URL alone tells from others. */
export function hasContent({ method, body }: GateRequest): boolean {
  return (method !== 'GET' && method !== 'HEAD') || Boolean(body);
}

/** Reads the body to its end. Null for a form of body that only some custom transport knows. */
export async function hashBody(request: GateRequest): Promise<string | null> {
  const { body } = request;
  // Streams of the old kind, such as those of the form-data package, can only be piped.
  const chunks = contentOf(body) ?? (body instanceof Stream && !isChunks(body) ? body.pipe(new PassThrough()) : body);
  if (!isChunks(chunks)) return null;
  const hash = new BodyHash(request);
  for await (const chunk of chunks) hash.update(chunk);
  return hash.end();
}

/** The body to send, which is hashed as it leaves. */
export function watchBody(request: GateRequest, onEnd: (sha256: string) => void): Promise<unknown> {
  const hash = new BodyHash(request);
  return tapBody(
    request.body,
    (chunk) => hash.update(chunk),
    () => onEnd(hash.end()),
  );
}
