import { LRUCache } from 'lru-cache';

// The name server of the sandbox.

const FIRST_ADDRESS = 0x7f_80_00_01;
const ADDRESSES = 2 ** 23 - 2;
const OUR_RANGE = /^127\.(?:12[89]|1[3-9]\d|2\d\d)\./;
/** A name is forgotten when so many others have been used since, and a connection to its address then fails. */
const MOST_NAMES = 200_000;

// The parts of a DNS message. https://www.rfc-editor.org/rfc/rfc1035#section-4.1
const HEADER_BYTES = 12;
const TYPE_A = 1;
/** An authoritative answer from a server that recurses. */
const ANSWER_FLAGS = 0x8580;
const NO_SUCH_NAME = 3;
/** A pointer to the question's name, type A, class IN, a lifetime of 60 s, and a length of four bytes. */
const A_RECORD = Buffer.from([0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 60, 0, 4]);

function readQuestion(query: Buffer): { labels: string[]; type: number; end: number } | null {
  const labels: string[] = [];
  let at = HEADER_BYTES;
  for (let length = query[at]; length; length = query[at]) {
    labels.push(query.toString('latin1', at + 1, at + 1 + length).toLowerCase());
    at += 1 + length;
  }
  // The zero that ends the name is followed by the type and the class.
  return at + 5 <= query.length ? { labels, type: query.readUInt16BE(at + 1), end: at + 5 } : null;
}

/**
 * Gives each name an address of its own in 127.128.0.0/9 and looks nothing up, so the address that a connection was
 * made to tells which host the program meant.
 */
export class NameServer {
  private readonly addresses = new Map<string, string>();
  private readonly names = new LRUCache<string, string>({
    max: MOST_NAMES,
    dispose: (name) => this.addresses.delete(name),
  });
  private issued = 0;

  /** The host that a connection to `address` was meant for: a name, or that address. Undefined if it is forgotten. */
  hostAt(address: string): string | undefined {
    const plain = address.replace(/^::ffff:/, '');
    return OUR_RANGE.test(plain) ? this.names.get(plain) : plain;
  }

  /** The reply to a query, or null if it is cut short. A name has no records but its IPv4 address. */
  answer(query: Buffer): Buffer | null {
    const question = readQuestion(query);
    if (!question) return null;
    const { labels, type, end } = question;
    const isHost = labels.length > 0 && labels.every((label) => /^[\w-]+$/.test(label));
    const address = isHost && type === TYPE_A ? this.addressOf(labels.join('.')) : null;
    const head = Buffer.from(query.subarray(0, end)).fill(0, 2, HEADER_BYTES);
    head.writeUInt16BE(ANSWER_FLAGS | (isHost ? 0 : NO_SUCH_NAME), 2);
    head.writeUInt16BE(1, 4);
    head.writeUInt16BE(address ? 1 : 0, 6);
    return address ? Buffer.concat([head, A_RECORD, Buffer.from(address.split('.').map(Number))]) : head;
  }

  private addressOf(name: string): string {
    // Some resolvers do not read the hosts file.
    if (name === 'localhost') return '127.0.0.1';
    const address = this.addresses.get(name) ?? this.nextAddress();
    this.names.set(address, name);
    this.addresses.set(name, address);
    return address;
  }

  private nextAddress(): string {
    const bytes = Buffer.alloc(4);
    bytes.writeUInt32BE(FIRST_ADDRESS + (this.issued++ % ADDRESSES));
    return bytes.join('.');
  }
}
