import { Stream } from 'node:stream';

// Reads a request's body in any form that a client may give it.

export type Chunk = string | Uint8Array;
type BodyChunks = Iterable<Chunk> | AsyncIterable<Chunk>;

const tagOf = (value: unknown): unknown => (value as { [Symbol.toStringTag]?: unknown })[Symbol.toStringTag];

async function* fieldsOf(form: FormData): AsyncIterable<Chunk> {
  for (const [name, value] of form) {
    yield JSON.stringify([name, typeof value === 'string' ? value : [value.name, value.size]]);
    if (typeof value !== 'string') yield* value.stream();
  }
}

/** The chunks of a body that can be read twice, or null. It goes by tags, as `instanceof` would miss undici's classes. */
export function contentOf(body: unknown): BodyChunks | null {
  if (body === undefined || body === null) return [];
  if (typeof body === 'string') return [body];
  if (body instanceof ArrayBuffer) return [new Uint8Array(body)];
  if (ArrayBuffer.isView(body)) return [new Uint8Array(body.buffer, body.byteOffset, body.byteLength)];
  if (tagOf(body) === 'Blob' || tagOf(body) === 'File') return (body as Blob).stream();
  return tagOf(body) === 'FormData' && !(body instanceof Stream) ? fieldsOf(body as FormData) : null;
}

export function isChunks(body: unknown): body is BodyChunks {
  return Symbol.asyncIterator in Object(body) || Symbol.iterator in Object(body);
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
