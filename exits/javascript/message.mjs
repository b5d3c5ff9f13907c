// A message, as a hook reads and changes it.

import { Reject } from "./answers.mjs";
import { decode, encode } from "./values.mjs";

/** @typedef {import("./values.mjs").Value} Value */
/** @typedef {import("./values.mjs").Encoded} Encoded */
/** @typedef {string | Uint8Array | number | bigint | import("./values.mjs").Typed} Id */

/**
 * The headers that a message may have. An address is "QUEUE@AGENT" or "QUEUE". `priority`,
 * `persistent`, `hops` and `topic` are read-only.
 * @typedef {Partial<{
 *   destination: string, id: Id, correlation_id: Id, priority: number, persistent: boolean,
 *   hops: number, type: string, reply_to: string, addressed_to: string, group: Id,
 *   sequence: number | bigint, last_in_group: boolean, report: number, feedback: number,
 *   body_kind: number, content_type: string, format: string, charset: string, user: string,
 *   accounting_token: Uint8Array, identity_data: string, application_type: string,
 *   application: string, put_time: Date, origin_data: string, topic: string,
 * }>} Headers
 */

const UTF_8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** The headers or the properties of a message, with what is needed to tell what has changed. */
class Part {
  /**
   * It has no prototype, so that a property named `constructor` or `__proto__` is like any other.
   * @type {Record<string, Value | undefined>}
   */
  current = Object.create(null);

  /** @param {Record<string, Encoded>} encoded */
  constructor(encoded) {
    this.encoded = encoded;
    for (const name of Object.keys(encoded)) this.current[name] = decode(encoded[name]);
  }

  /** Returns the new values. The others are not sent back, so they keep their exact types. */
  changed() {
    /** @type {[string, Encoded][]} */
    const changed = [];
    for (const [name, value] of Object.entries(this.current)) {
      if (value !== undefined && !this.#isOriginal(name, value)) {
        changed.push([name, encode(name, value)]);
      }
    }
    return changed;
  }

  removed() {
    return Object.keys(this.encoded).filter((name) => this.current[name] === undefined);
  }

  /**
   * @param {string} name
   * @param {Value} value
   */
  #isOriginal(name, value) {
    if (!Object.hasOwn(this.encoded, name)) return false;
    const original = decode(this.encoded[name]);
    if (Object.is(value, original)) return true;
    const areObjects = typeof value === "object" && typeof original === "object";
    const json = (/** @type {Value} */ either) => JSON.stringify(encode(name, either));
    return areObjects && json(value) === json(original);
  }
}

/** A message. Its changes take effect when `onMessage` returns. */
export class Message {
  #encoded;
  #original;
  /** @type {Buffer | undefined} */
  #body;
  /** @type {Record<"headers" | "properties", Record<string, Encoded>> | undefined} */
  #json;
  /** @type {Part | undefined} */
  #headers;
  /** @type {Part | undefined} */
  #properties;

  /**
   * @param {Buffer} encoded
   * @param {Buffer} body
   */
  constructor(encoded, body) {
    // Many exits read only the body, so the rest is parsed when it is first needed.
    this.#encoded = encoded;
    this.#original = body;
    // A misspelt member is then an error, and not a change that is lost.
    Object.preventExtensions(this);
  }

  /**
   * The body, as it is sent. It is a copy, so that changes to its bytes can be noticed.
   * @returns {Buffer}
   */
  get body() {
    return (this.#body ??= Buffer.from(this.#original));
  }

  /** @param {Uint8Array} body */
  set body(body) {
    if (!(body instanceof Uint8Array)) {
      throw new TypeError("`body` must be a Buffer; for a string, set `text`");
    }
    this.#body = Buffer.from(body);
  }

  /** The body as UTF-8. Reading it rejects a message whose body is anything else. */
  get text() {
    const body = this.#body ?? this.#original;
    if (this.#hasOtherCharset() && body.some((byte) => byte === 0 || byte > 0x7f)) {
      throw new Reject("the body is not in UTF-8; list the exit `convert` before this one");
    }
    try {
      return UTF_8.decode(body);
    } catch (error) {
      throw error instanceof TypeError ? new Reject("the body is not UTF-8 text") : error;
    }
  }

  set text(text) {
    if (typeof text !== "string") throw new TypeError("`text` must be a string");
    const body = Buffer.from(text);
    if (body.equals(this.#body ?? this.#original)) return;
    this.#body = body;
    if (this.#hasOtherCharset()) this.headers.charset = "UTF-8";
  }

  #hasOtherCharset() {
    // The search of the bytes saves parsing the headers of most messages.
    const mayHaveLabel = this.#headers !== undefined || this.#encoded.includes('"charset"');
    return mayHaveLabel && !/^(utf-?8|1208)$/i.test(this.headers.charset ?? "utf-8");
  }

  /** The properties. Set or delete a key to change the message. */
  get properties() {
    return (this.#properties ??= new Part(this.#parsed().properties)).current;
  }

  /** The headers that are present. Set or delete a key to change the message. */
  get headers() {
    return /** @type {Headers} */ ((this.#headers ??= new Part(this.#parsed().headers)).current);
  }

  /** Where the message will be put, as "QUEUE@AGENT" or "QUEUE". */
  get destination() {
    return this.headers.destination ?? "";
  }

  set destination(address) {
    this.headers.destination = address;
  }

  /** @returns {Record<"headers" | "properties", Record<string, Encoded>>} */
  #parsed() {
    return (this.#json ??= JSON.parse(this.#encoded.toString()));
  }

  /**
   * Returns what a hook has changed. Only the host calls this.
   * @param {Message} message
   */
  static changesOf(message) {
    const data = message.#body?.equals(message.#original) ? undefined : message.#body;
    if (!message.#json) return { data };
    const cleared = message.#headers?.removed().map((name) => [name, null]) ?? [];
    const headers = [...(message.#headers?.changed() ?? []), ...cleared];
    const properties = message.#properties?.changed() ?? [];
    const remove = message.#properties?.removed() ?? [];
    if (headers.length + properties.length + remove.length === 0) return { data };
    const changes = {
      headers: Object.fromEntries(headers),
      properties: Object.fromEntries(properties),
      remove,
    };
    return { data, changes };
  }
}
