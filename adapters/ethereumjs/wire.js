// Reads and writes the protocol's frames, and the values inside them.

import { RLP } from "@ethereumjs/rlp";

/** @typedef {import("@ethereumjs/rlp").Input[]} Message A kind, followed by its fields. */

const LENGTH_BYTES = 4;
const utf8 = new TextDecoder();

/**
 * @param {AsyncIterable<Buffer>} input
 * @returns {AsyncGenerator<any[][]>} Batches of requests, whose fields depend on their kind.
 */
export async function* readFrames(input) {
  let unread = Buffer.alloc(0);
  for await (const chunk of input) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= LENGTH_BYTES) {
      const end = LENGTH_BYTES + unread.readUInt32BE();
      if (unread.length < end) break;
      // EthereumJS expects plain arrays: the `slice` of a Buffer does not copy.
      yield /** @type {any[][]} */ (RLP.decode(new Uint8Array(unread.subarray(LENGTH_BYTES, end))));
      unread = unread.subarray(end);
    }
  }
}

/**
 * @param {Message} content
 * @param {() => void} [written]
 */
export function writeFrame(content, written) {
  const [length, frame] = [Buffer.alloc(LENGTH_BYTES), encode(content)];
  length.writeUInt32BE(frame.length);
  process.stdout.write(Buffer.concat([length, frame]), written);
}

export const encode = RLP.encode;

/** @param {Uint8Array} bytes */
export const text = (bytes) => utf8.decode(bytes);

/** @param {Uint8Array} bytes */
export const hex = (bytes) => Buffer.from(bytes).toString("hex");

/** @param {Uint8Array} bytes */
export const integer = (bytes) => BigInt(`0x0${hex(bytes)}`);

/** @param {Uint8Array} bytes */
export const flag = (bytes) => bytes.length > 0;
