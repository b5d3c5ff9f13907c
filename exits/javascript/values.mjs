// Converts the values of headers and properties to and from their form in JSON.

/**
 * A value with an exact type, such as `new Typed("i32", "7")` for an `int` in JMS.
 *
 * The types are i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, uuid, timestamp and other. A value
 * that JavaScript has no type for, such as a UUID, also arrives in this form.
 */
export class Typed {
  /**
   * @param {string} type
   * @param {string} text
   */
  constructor(type, text) {
    this.type = type;
    this.text = text;
  }

  toString() {
    return this.text;
  }
}

/**
 * A property's value. An integer arrives as a bigint only if a number cannot hold it. A number that
 * the exit sets becomes a 64-bit integer if it is whole, and otherwise a 64-bit float.
 * @typedef {null | boolean | number | bigint | string | Uint8Array | Date | Typed} Value
 * @typedef {null | boolean | string | [string, string]} Encoded
 */

/**
 * @param {Encoded} json
 * @returns {Value}
 */
export function decode(json) {
  if (!Array.isArray(json)) return json;
  const [type, text] = json;
  if (/^[iu]\d+$/.test(type)) {
    return Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);
  }
  if (type === "f32" || type === "f64") return Number(text);
  if (type === "bytes") return Buffer.from(text, "hex");
  const time = type === "timestamp" ? new Date(Number(text)) : null;
  return time && !Number.isNaN(time.getTime()) ? time : new Typed(type, text);
}

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {Encoded}
 */
export function encode(name, value) {
  if (value === null || typeof value === "boolean" || typeof value === "string") return value;
  if (typeof value === "number") return [Number.isSafeInteger(value) ? "i64" : "f64", `${value}`];
  if (typeof value === "bigint") return [value >= 1n << 63n ? "u64" : "i64", `${value}`];
  if (value instanceof Uint8Array) return ["bytes", Buffer.from(value).toString("hex")];
  if (value instanceof Date) return ["timestamp", `${value.getTime()}`];
  if (value instanceof Typed) return [value.type, `${value.text}`];
  throw new TypeError(
    `\`${name}\` must be a string, number, bigint, boolean, Buffer, Date or null`,
  );
}
