// What an exit may know and ask during a call.

import { Close } from "./answers.mjs";
import { ERROR, INFO, WARN } from "./connection.mjs";

/** @typedef {{ reserve?: number, skip_rest?: boolean, last_call?: boolean }} Extras */

/** The channel and its connection, the exit's settings, and the agent's log. */
export class Context {
  /** @type {Record<string, string[]>} */
  #settings;
  #declared;
  #connection;
  /**
   * These members are added to the answer of the running call.
   * @type {Extras | undefined}
   */
  #extras;

  /**
   * @param {any} request
   * @param {string[]} declared
   * @param {import("./connection.mjs").Connection} connection
   */
  constructor(request, declared, connection) {
    /** @type {string} The exit's name in the configuration. */
    this.name = request.name;
    /** @type {"security" | "segment" | "message" | "retry"} What the exit is configured as. */
    this.kind = request.kind;
    /** @type {string} This agent's name. */
    this.manager = request.manager;
    /** @type {string} The partner's name. Only TLS or a security exit verifies it. */
    this.partner = request.partner;
    /** @type {string} */
    this.channel = request.channel;
    /** @type {string} */
    this.channelType = request.channel_type;
    /** @type {boolean} Whether messages leave this end. */
    this.sends = request.sends;
    /** @type {boolean} Whether this end opened the connection. */
    this.dialled = request.dialled;
    /** @type {boolean} Whether this is `xmitq check` or `xmitq reload`, with no connection. */
    this.checking = request.checking;
    /** @type {string | null} The partner's IP address, unless `checking`. */
    this.address = request.address;
    /** @type {number | null} */
    this.port = request.port;
    /** @type {string} The configuration's folder, which is also the working directory. */
    this.directory = request.directory;
    /** @type {string} A folder that the exit may write to, until the connection ends. */
    this.scratch = request.scratch;
    /** @type {string | null} The user that the security exit accepted, or the channel's `user`. */
    this.user = request.user;
    /** @type {Buffer | null} The partner's certificate in DER, from `onConnected` on, with TLS. */
    this.certificate = null;
    /** @type {Buffer} 32 bytes that only the two ends of this connection share, once connected. */
    this.binding = Buffer.alloc(0);
    /** The most bytes that `onSend` or `onReceive` may return. It is set for `onConnected`. */
    this.segmentSize = 0;
    this.#settings = request.settings;
    this.#declared = new Set(declared.map((key) => key.toLowerCase()));
    this.#connection = connection;
  }

  /**
   * Returns a setting as text, even if the configuration has a number or a secret.
   * @param {string} key
   * @returns {string | undefined}
   */
  setting(key) {
    const values = this.settings(key);
    if (values.length > 1) throw new Close(`\`${key}\` must be one value, and not a list`);
    return values[0];
  }

  /**
   * Returns each value of a setting that is a list. A single value is a list of one.
   * @param {string} key
   */
  settings(key) {
    const name = key.toLowerCase();
    if (!this.#declared.has(name)) throw new Error(`\`${key}\` is not in the exit's \`settings\``);
    return Object.hasOwn(this.#settings, name) ? this.#settings[name] : [];
  }

  /**
   * Writes to the agent's log, as `warn` and `error` do at their levels.
   * @param {unknown} text
   */
  info(text) {
    this.#connection.log(INFO, String(text));
  }

  /** @param {unknown} text */
  warn(text) {
    this.#connection.log(WARN, String(text));
  }

  /** @param {unknown} text */
  error(text) {
    this.#connection.log(ERROR, String(text));
  }

  /**
   * In `onInit` of a send exit: declares the most bytes that `onSend` adds to a segment.
   * @param {number} size
   */
  reserve(size) {
    this.#extras = { ...this.#extras, reserve: size };
  }

  /** Skips the later exits at this end for this segment or message, except the built-ins. */
  skipRest() {
    this.#extras = { ...this.#extras, skip_rest: true };
  }

  /** Asks that the running hook is not called again on this connection. */
  lastCall() {
    this.#extras = { ...this.#extras, last_call: true };
  }

  /**
   * Returns what a hook has asked for besides its answer. Only the host calls this.
   * @param {Context} context
   */
  static takeExtras(context) {
    const extras = context.#extras;
    context.#extras = undefined;
    return extras;
  }
}
