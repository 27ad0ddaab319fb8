import type { Work } from '../work.js';
import { type Body, type Context, Damaged } from './body.js';
import { FlatBody } from './flat.js';

// gRPC-web's text form, which is its binary stream in base64. The server may pad each piece that it sends, so padding
// can stand anywhere. https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-WEB.md

const GROUP = 4;
const PADDED_PIECE = /[^=]+=*/g;

/** The messages are binary data of an unknown format, so they keep their bytes or are refused. */
class GrpcWebTextBody implements Body {
  readonly keepsLength = true;
  readonly withheld = 0;
  private readonly messages: FlatBody;
  /** The digits that have not gone out. The first `decoded` of them have been passed on to `messages`. */
  private digits = '';
  private decoded = 0;
  /** How many of those digits' bytes `messages` has found clean. */
  private cleared = 0;

  constructor(context: Context) {
    this.messages = new FlatBody('binary', { ...context, masksBinary: false });
  }

  *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    const text = chunk.toString('latin1');
    if (/[^A-Za-z\d+/=]/.test(text)) throw new Damaged('gRPC-web stream');
    this.digits += text;
    const end = this.digits.length - (isLast ? 0 : this.digits.length % GROUP);
    const pieces = this.digits.slice(this.decoded, end).match(PADDED_PIECE) ?? [];
    this.decoded = end;
    const bytes = Buffer.concat(pieces.map((piece) => Buffer.from(piece, 'base64')));
    const clean = yield* this.messages.push(bytes, isLast);
    return [isLast ? Buffer.from(this.digits, 'latin1') : this.release(clean)];
  }

  *flush(): Work<Buffer[]> {
    return [this.release(yield* this.messages.flush())];
  }

  /** Gives the groups of digits whose bytes are all clean. */
  private release(clean: readonly Buffer[]): Buffer {
    const { digits } = this;
    for (const { length } of clean) this.cleared += length;
    let end = 0;
    for (; end < this.decoded; end += GROUP) {
      const bytes = digits[end + 2] === '=' ? 1 : digits[end + 3] === '=' ? 2 : 3;
      if (bytes > this.cleared) break;
      this.cleared -= bytes;
    }
    this.digits = digits.slice(end);
    this.decoded -= end;
    return Buffer.from(digits.slice(0, end), 'latin1');
  }
}

export function openGrpcWebText(context: Context): Body {
  return new GrpcWebTextBody(context);
}
