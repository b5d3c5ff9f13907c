// The socket to the agent, and the counter that shows the agent which call is running.

import { openSync, writeSync } from "node:fs";
import { Socket } from "node:net";

const [DATA, CONTROL, LOG] = [1, 2, 3];
export const [INFO, WARN, ERROR] = [1, 2, 3];
const FRAME_HEADER = 5;
const MAX_LOG_LINE = 1000;

/** @param {unknown} value */
export function toJson(value) {
  // Half of a surrogate pair is not text, and would make the whole frame invalid.
  return JSON.stringify(value).replace(/\\(\\|ud[89a-f][0-9a-f]{2})/g, (escape, rest) =>
    rest === "\\" ? escape : "\ufffd",
  );
}

export class Connection {
  #socket = new Socket({ fd: 0, readable: true, writable: true });

  /**
   * Yields each request, with the payloads of the frames that came before it.
   * @returns {AsyncGenerator<[any, Buffer[]]>}
   */
  async *requests() {
    /** @type {Buffer[]} */
    let payloads = [];
    /** @type {Buffer[]} */
    let pieces = [];
    let [available, needed] = [0, FRAME_HEADER];
    for await (const piece of this.#socket) {
      pieces.push(piece);
      available += piece.length;
      // A large frame is joined once, and not again for each piece of it.
      if (available < needed) continue;
      const bytes = pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
      let start = 0;
      for (;;) {
        const hasHeader = bytes.length - start >= FRAME_HEADER;
        needed = FRAME_HEADER + (hasHeader ? bytes.readUInt32BE(start + 1) : 0);
        if (bytes.length - start < needed) break;
        const payload = bytes.subarray(start + FRAME_HEADER, start + needed);
        if (bytes[start] === CONTROL) {
          yield [JSON.parse(payload.toString()), payloads];
          payloads = [];
        } else {
          payloads.push(payload);
        }
        start += needed;
      }
      available = bytes.length - start;
      pieces = available > 0 ? [bytes.subarray(start)] : [];
    }
  }

  /**
   * Resolves once the reply has been written.
   * @param {string} json
   * @param {Uint8Array[]} items
   * @returns {Promise<unknown>}
   */
  reply(json, items) {
    return new Promise((written) => {
      this.#socket.cork();
      for (const item of items) this.#write(DATA, item);
      this.#write(CONTROL, Buffer.from(json), written);
      this.#socket.uncork();
    });
  }

  /**
   * @param {number} level
   * @param {string} text
   */
  log(level, text) {
    for (const line of text.trimEnd().split("\n")) {
      this.#write(LOG, Buffer.from(toJson([level, line.slice(0, MAX_LOG_LINE)])));
    }
  }

  /**
   * @param {number} kind
   * @param {Uint8Array} payload
   * @param {(error: unknown) => void} [written]
   */
  #write(kind, payload, written) {
    const header = Buffer.allocUnsafe(FRAME_HEADER);
    header[0] = kind;
    header.writeUInt32BE(payload.length, 1);
    this.#socket.write(header);
    this.#socket.write(payload, written);
  }
}

/**
 * Node.js cannot map a file, so each write of the counter is a system call. The end of a call is
 * therefore written only together with the start of the next call, or before the reply.
 */
export class Counter {
  #file;
  #count = new BigUint64Array(1);

  /** @param {string} path */
  constructor(path) {
    this.#file = openSync(path, "r+");
  }

  startCall() {
    this.#count[0] += this.#count[0] % 2n === 0n ? 1n : 2n;
    writeSync(this.#file, this.#count, 0, 8, 0);
  }

  endRequest() {
    this.#count[0] += 1n;
    writeSync(this.#file, this.#count, 0, 8, 0);
  }
}
