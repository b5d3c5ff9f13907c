// Shows a message's body: formatted, as it is, or in hexadecimal.

import { chips, h } from "./dom.js";
import { number, size } from "./format.js";
import { indentJson, indentXml } from "./indent.js";
import { linkHere, param } from "./location.js";

/** A browser is slow to lay out more than this, so a longer body is shown in parts. */
const PART_LENGTH = { text: 256 * 1024, hex: 16 * 1024 };

/**
 * Returns the body as text, or undefined if it is binary.
 * @param {BrowsedMessage} message
 */
export function bodyText({ text, body, values, truncated }) {
  if (values !== undefined && !truncated) return JSON.stringify(values);
  return text ?? body;
}

/** The forms of one body. Each is worked out once, since the page is drawn again every few seconds. */
export class BodyViews {
  #message;
  #text;
  #formatted;
  /** @type {Uint8Array | undefined} */
  #bytes;

  /** @param {BrowsedMessage} message */
  constructor(message) {
    this.#message = message;
    this.#text = bodyText(message);
    this.#formatted = this.#text && (indentJson(this.#text) ?? indentXml(this.#text));
  }

  draw() {
    const { size: bodySize, text, charset } = this.#message;
    if (bodySize === 0) return h("p.empty.card", {}, "The body is empty.");
    /** @type {Record<string, string | undefined>} */
    const texts = { formatted: this.#formatted, text: this.#text };
    const views = [...Object.keys(texts).filter((view) => texts[view]), "hex"];
    const view = views.find((name) => name === param("view")) ?? views[0];
    const tabs = views.map((name) => ({
      label: name[0].toUpperCase() + name.slice(1),
      href: linkHere({ view: name, part: undefined }),
      isCurrent: name === view,
    }));
    const shown = texts[view];
    const partLength = shown ? PART_LENGTH.text : PART_LENGTH.hex;
    const parts = Math.ceil((shown ?? this.#getBytes()).length / partLength);
    const part = Math.min(Math.max(1, Math.trunc(Number(param("part"))) || 1), parts);
    const start = (part - 1) * partLength;
    const content =
      shown?.slice(start, start + partLength) ?? hexDump(this.#getBytes(), start, partLength);
    const conversion =
      text !== undefined && shown && `, converted from ${charset ?? "its character set"}`;
    return [
      h(
        "div.toolbar",
        {},
        chips("Form of the body", tabs),
        h("span.note", {}, size(bodySize), conversion),
      ),
      h(`pre.card.${view}`, { tabindex: "0", "data-key": `${view} ${part}` }, content),
      parts > 1 && partLinks(part, parts),
    ];
  }

  #getBytes() {
    if (!this.#bytes) {
      const { body, body_base64 } = this.#message;
      const binary = atob(body_base64 ?? "");
      this.#bytes =
        body === undefined ? new Uint8Array(binary.length) : new TextEncoder().encode(body);
      for (let index = 0; index < binary.length; index++)
        this.#bytes[index] = binary.charCodeAt(index);
    }
    return this.#bytes;
  }
}

/**
 * @param {number} part
 * @param {number} parts
 */
function partLinks(part, parts) {
  const targets = { First: 1, Previous: part - 1, Next: part + 1, Last: parts };
  const links = Object.entries(targets)
    .filter(([, target]) => target >= 1 && target <= parts && target !== part)
    .map(([label, target]) =>
      h("a.button", { "data-key": label, href: linkHere({ part: String(target) }) }, label),
    );
  return h("div.paging", {}, h("span.note", {}, `Part ${number(part)} of ${number(parts)}`), links);
}

/**
 * Writes lines of an offset, some bytes, and the same bytes as ASCII.
 * @param {Uint8Array} bytes
 * @param {number} start
 * @param {number} length
 */
function hexDump(bytes, start, length) {
  const width = matchMedia("(max-width: 46rem)").matches ? 8 : 16;
  const lines = [];
  for (let offset = start; offset < Math.min(start + length, bytes.length); offset += width) {
    const row = [...bytes.subarray(offset, offset + width)];
    const hex = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const ascii = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "."));
    lines.push(
      `${offset.toString(16).padStart(8, "0")}  ${hex.padEnd(3 * width)} ${ascii.join("")}`,
    );
  }
  return lines.join("\n");
}
