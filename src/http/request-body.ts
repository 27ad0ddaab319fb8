import { createHash, type Hash } from 'node:crypto';
import { PassThrough, Stream } from 'node:stream';
import { type GateRequest, headerNamed } from './message.js';

// Reads a request's body in any form that a client may give it. An archive keeps only its hash, which tells one POST to
// a URL from another.

type Chunk = string | Uint8Array;
type BodyChunks = Iterable<Chunk> | AsyncIterable<Chunk>;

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

const tagOf = (value: unknown): unknown => (value as { [Symbol.toStringTag]?: unknown })[Symbol.toStringTag];

async function* fieldsOf(form: FormData): AsyncIterable<Chunk> {
  for (const [name, value] of form) {
    yield JSON.stringify([name, typeof value === 'string' ? value : [value.name, value.size]]);
    if (typeof value !== 'string') yield* value.stream();
  }
}

/** The chunks of a body that can be read twice, or null. It goes by tags, as `instanceof` would miss undici's classes. */
function contentOf(body: unknown): BodyChunks | null {
  if (body === undefined || body === null) return [];
  if (typeof body === 'string') return [body];
  if (body instanceof ArrayBuffer) return [new Uint8Array(body)];
  if (ArrayBuffer.isView(body)) return [new Uint8Array(body.buffer, body.byteOffset, body.byteLength)];
  if (tagOf(body) === 'Blob' || tagOf(body) === 'File') return (body as Blob).stream();
  return tagOf(body) === 'FormData' && !(body instanceof Stream) ? fieldsOf(body as FormData) : null;
}

function isChunks(body: unknown): body is BodyChunks {
  return Symbol.asyncIterator in Object(body) || Symbol.iterator in Object(body);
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

/**
 * Shows `onChunk` each chunk before the transport sees it, and gives the body to send. One that can be read twice is
 * read now, and a stream as it is sent. `onEnd` is not called for a body that is sent only in part.
 */
export async function tapBody(
  body: unknown,
  onChunk: (chunk: Chunk) => void,
  onEnd = (): void => {},
): Promise<unknown> {
  const content = contentOf(body);
  if (content) {
    for await (const chunk of content) onChunk(chunk);
    onEnd();
  } else if (body instanceof Stream) {
    // Unlike `on`, this does not start the flow, so the transport still gets its own stream with nothing missing.
    body.prependListener('data', onChunk).once('end', onEnd);
  } else if (isChunks(body)) {
    return (async function* () {
      for await (const chunk of body) {
        onChunk(chunk);
        yield chunk;
      }
      onEnd();
    })();
  }
  return body;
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
