// These libraries publish no types for the parts that the formats use.

declare module 'pako/lib/zlib/zstream.js' {
  export default class ZStream {
    input: Uint8Array;
    next_in: number;
    avail_in: number;
    output: Uint8Array;
    next_out: number;
    avail_out: number;
    total_out: number;
    /** For gzip, the CRC-32 of the output so far. */
    adler: number;
    data_type: number;
    msg: string;
  }
}

declare module 'pako/lib/zlib/inflate.js' {
  import type ZStream from 'pako/lib/zlib/zstream.js';

  const zlib: {
    inflateInit2(stream: ZStream, windowBits: number): number;
    inflateReset(stream: ZStream): number;
    inflateGetHeader(stream: ZStream, header: object): number;
    inflate(stream: ZStream, flush: number): number;
  };
  export default zlib;
}

declare module 'pako/lib/zlib/gzheader.js' {
  export default class GzipHeader {
    done: boolean;
    name: string | null;
    comment: string | null;
    extra: Uint8Array | null;
  }
}

declare module 'seek-bzip/lib/stream.js' {
  export default class Stream {}
}

declare module 'seek-bzip' {
  export default class Bunzip {
    reader: { read(bits: number): number };
    streamCRC: number;
    constructor(input: { readByte(): number }, output: { writeByte(byte: number): void });
    /** Reads the next block. False at the end of a stream. */
    _init_block(): boolean;
    /** Writes the block that has been read. */
    _read_bunzip(): void;
  }
}
