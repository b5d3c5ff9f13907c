// Browsing: a page of messages, which stays as it is until the reader asks for another.

import { explain, get } from "./api.js";
import { facts, h, prose, redraw } from "./dom.js";
import { clock, number, size } from "./words.js";

const PAGE = 25;
const MAX_BODY = 16 * 1024;
const PREVIEW = 160;

/** @typedef {(message: Message) => Child} Buttons */

export class Browser {
  /** What is in the field, whether or not the page shown was chosen by it. */
  typed = "";
  #selector = "";
  /** Of the pages up to this one. @type {string[]} */
  #cursors = [];
  /** @type {{ messages: Message[], next: string | null, time: number } | undefined} */
  #page;
  #error = "";
  #loads = 0;
  #path;

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
  }

  async load() {
    const [turn, params] = [++this.#loads, { limit: PAGE, max_body: MAX_BODY, selector: this.#selector, cursor: this.#cursors.at(-1) }];
    const [page, error] = await get(this.#path, params).then((page) => [page, ""], (error) => [undefined, explain(error)]);
    if (turn !== this.#loads) return;
    [this.#page, this.#error] = [page && { ...page, time: Date.now() }, error];
    redraw();
  }

  /** Shows the first page of what the field selects. */
  browse() {
    this.#selector = this.typed;
    return this.#turn([]);
  }

  /** @param {string[]} cursors */
  #turn(cursors) {
    this.#cursors = cursors;
    return this.load();
  }

  /** @param {Queue | undefined} queue @param {Buttons} buttons */
  draw(queue, buttons) {
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      return this.browse();
    };
    /** @param {Event} event */
    const oninput = (event) => {
      this.typed = /** @type {HTMLInputElement} */ (event.target).value.trim();
      redraw();
    };
    const input = { oninput, name: "selector", "aria-label": "Selector", placeholder: "Selector, such as shop = 12", spellcheck: "false" };
    return [
      h("form.find", { onsubmit }, h("input", input), h("button", {}, "Browse")),
      this.#error && h("p.reason.card.down", { role: "alert" }, prose(this.#error)),
      this.#listing(queue?.depth ?? 0, buttons),
    ];
  }

  /** @param {number} depth @param {Buttons} buttons */
  #listing(depth, buttons) {
    if (!this.#page) return [];
    const { messages, next, time } = this.#page;
    const none = next ? "None in this part of the queue." : this.#cursors.length > 0 ? "There are no more." : this.#selector ? "None matches." : "There were none.";
    return [
      messages.length > 0 ? h("ul.stack", {}, messages.map((it) => message(it, buttons))) : h("p.empty.card", {}, none),
      h(
        "div.paging",
        {},
        h("span.note", {}, `As at ${clock(time)}. The queue now holds ${number(depth)}.`),
        this.#cursors.length > 0 && h("button", { "data-key": "back", onclick: () => this.#turn(this.#cursors.slice(0, -1)) }, "Previous"),
        next && h("button", { "data-key": "on", onclick: () => this.#turn([...this.#cursors, next]) }, "Next"),
      ),
    ];
  }
}

/** @param {Message} it @param {Buttons} buttons */
function message(it, buttons) {
  const [dead, text] = [it.dead_letter, bodyOf(it)];
  const time = dead?.time ?? it.context.put_time;
  const destination = dead ? [dead.queue, dead.manager].filter(Boolean).join("@") : it.destination;
  const notes = [destination && `for ${destination}`, it.received_from && `from ${it.received_from}`, size(it.size), time && clock(time)];
  return h(
    "li.message.card",
    { "data-key": it.id ?? "" },
    h(
      "div.about",
      {},
      dead && h("span.badge.slow", {}, dead.reason),
      it.delivery_time && Date.parse(it.delivery_time) > Date.now() && h("span.badge.idle", {}, `delayed until ${clock(it.delivery_time)}`),
      it.in_doubt && h("span.badge.slow", {}, "in doubt"),
      h("span.note", {}, notes.filter(Boolean).join(" · ")),
      h("div.buttons", {}, buttons(it)),
    ),
    dead && h("p", {}, prose(dead.detail)),
    h(
      "details",
      {},
      h("summary", {}, text.slice(0, PREVIEW).trim() || "(blank)"),
      h("pre", { tabindex: "0" }, text),
      it.truncated && h("p.note", {}, prose(`These are the first ${size(MAX_BODY)}; \`xmitq browse\` writes it all.`)),
      headers(it),
      Object.keys(it.properties).length > 0 && [h("h3", {}, "Properties"), properties(it.properties)],
    ),
  );
}

/** @param {Message} it */
function bodyOf({ body, body_base64, values, truncated }) {
  if (values !== undefined && !truncated) return JSON.stringify(values, null, 2);
  return body ?? [...atob(body_base64 ?? "")].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
}

/** @param {Message} it */
function headers(it) {
  return facts({
    Id: it.id,
    "Correlation id": it.correlation_id,
    "Reply to": it.reply_to,
    Topic: it.topic,
    "Content type": it.content_type,
    Priority: String(it.priority),
    Persistent: it.persistent ? "yes" : "no",
    Deliveries: number(it.delivery_count),
    Expires: it.expiry && clock(it.expiry),
    "Put by": [it.context.user, it.context.put_application].filter(Boolean).join(", with "),
    Channel: it.dead_letter?.channel,
  });
}

/** @param {Record<string, unknown>} all */
function properties(all) {
  const shown = Object.entries(all).map(([name, value]) => [name, typeof value === "string" && value ? value : JSON.stringify(value)]);
  return facts(Object.fromEntries(shown));
}
