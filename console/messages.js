// Browses a queue. A page of messages stays as it is until the user asks for another.

import { errorText, get } from "./api.js";
import { definitionList, h, inlineCode, redraw } from "./dom.js";
import { count, localTime, number, size } from "./format.js";

const PAGE_SIZE = 25;
const MAX_BODY = 16 * 1024;
const PREVIEW_LENGTH = 160;

/** @typedef {(message: Message) => Child} DrawButtons */

export class MessageBrowser {
  /** The text in the selector field, which may not have been submitted yet. */
  typedSelector = "";
  /** The selector that chose the page that is shown. */
  #selector = "";
  /**
   * The cursor of each page after the first, up to the one that is shown.
   * @type {string[]}
   */
  #cursors = [];
  /** @type {(Page & { time: number }) | undefined} */
  #page;
  #error = "";
  #latestLoad = 0;
  #path;

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
  }

  async load() {
    const thisLoad = ++this.#latestLoad;
    const params = {
      limit: PAGE_SIZE,
      max_body: MAX_BODY,
      selector: this.#selector,
      cursor: this.#cursors.at(-1),
    };
    let page;
    let error = "";
    try {
      page = await get(this.#path, params);
    } catch (caught) {
      error = errorText(caught);
    }
    // A load that has started in the meantime replaces this one.
    if (thisLoad !== this.#latestLoad) return;
    this.#page = page && { ...page, time: Date.now() };
    this.#error = error;
    redraw();
  }

  /** Shows the first page of the messages that match the typed selector. */
  applySelector() {
    this.#selector = this.typedSelector;
    return this.#goTo([]);
  }

  /** @param {string[]} cursors */
  #goTo(cursors) {
    this.#cursors = cursors;
    return this.load();
  }

  /**
   * @param {Queue | undefined} queue
   * @param {DrawButtons} drawButtons
   */
  draw(queue, drawButtons) {
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      return this.applySelector();
    };
    /** @param {Event} event */
    const oninput = (event) => {
      this.typedSelector = /** @type {HTMLInputElement} */ (event.target).value.trim();
      redraw();
    };
    const input = h("input", {
      oninput,
      name: "selector",
      "aria-label": "Selector",
      placeholder: "Filter with a selector, such as shop = 12",
      spellcheck: "false",
    });
    return [
      h("form.find", { onsubmit }, input, h("button", {}, "Browse")),
      this.#error && h("p.reason.card.down", { role: "alert" }, inlineCode(this.#error)),
      this.#drawPage(queue?.depth ?? 0, drawButtons),
    ];
  }

  /**
   * @param {number} depth
   * @param {DrawButtons} drawButtons
   */
  #drawPage(depth, drawButtons) {
    if (!this.#page) return [];
    const { messages, next, time } = this.#page;
    const cards = messages.map((message) => messageCard(message, drawButtons));
    const goBack = () => this.#goTo(this.#cursors.slice(0, -1));
    const note = `Listed at ${localTime(time)}. The queue now has ${count(depth, "message")}.`;
    return [
      cards.length > 0 ? h("ul.stack", {}, cards) : h("p.empty.card", {}, this.#whyEmpty()),
      h(
        "div.paging",
        {},
        h("span.note", {}, note),
        this.#cursors.length > 0 &&
          h("button", { "data-key": "back", onclick: goBack }, "Previous"),
        next &&
          h(
            "button",
            { "data-key": "on", onclick: () => this.#goTo([...this.#cursors, next]) },
            "Next",
          ),
      ),
    ];
  }

  #whyEmpty() {
    if (this.#page?.next) {
      return "No messages found in this part of the queue. Select Next to search the next part.";
    }
    if (this.#cursors.length > 0) return "There are no more messages.";
    return this.#selector ? "No messages match the selector." : "No messages found.";
  }
}

/**
 * @param {Message} message
 * @param {DrawButtons} drawButtons
 */
function messageCard(message, drawButtons) {
  const { dead_letter, delivery_time, properties } = message;
  const text = bodyText(message);
  const isDelayed = delivery_time && Date.parse(delivery_time) > Date.now();
  const truncationNote =
    `Only the first ${size(MAX_BODY)} of the body is shown. ` +
    "Use `xmitq browse` to see the whole body.";
  return h(
    "li.message.card",
    { "data-key": message.id ?? "" },
    h(
      "div.about",
      {},
      dead_letter && h("span.badge.slow", {}, dead_letter.reason),
      isDelayed && h("span.badge.idle", {}, `delayed until ${localTime(delivery_time)}`),
      message.in_doubt && h("span.badge.slow", {}, "in doubt"),
      h("span.note", {}, summaryLine(message)),
      h("div.buttons", {}, drawButtons(message)),
    ),
    dead_letter && h("p", {}, inlineCode(dead_letter.detail)),
    h(
      "details",
      {},
      h("summary", {}, text.slice(0, PREVIEW_LENGTH).trim() || "(blank)"),
      h("pre", { tabindex: "0" }, text),
      message.truncated && h("p.note", {}, inlineCode(truncationNote)),
      headerList(message),
      Object.keys(properties).length > 0 && [h("h3", {}, "Properties"), propertyList(properties)],
    ),
  );
}

/**
 * Says where a message is going, where it came from, its size and its time.
 * @param {Message} message
 */
function summaryLine(message) {
  const { dead_letter, received_from } = message;
  const time = dead_letter?.time ?? message.context.put_time;
  const destination = dead_letter
    ? [dead_letter.queue, dead_letter.manager].filter(Boolean).join("@")
    : message.destination;
  const parts = [
    destination && `for ${destination}`,
    received_from && `from ${received_from}`,
    size(message.size),
    time && localTime(time),
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * Shows a structured body as JSON, text as it is, and anything else in hexadecimal.
 * @param {Message} message
 */
function bodyText({ body, body_base64, values, truncated }) {
  if (values !== undefined && !truncated) return JSON.stringify(values, null, 2);
  if (body !== undefined) return body;
  const bytes = [...atob(body_base64 ?? "")];
  return bytes.map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
}

/** @param {Message} message */
function headerList(message) {
  return definitionList({
    Id: message.id,
    "Correlation id": message.correlation_id,
    "Reply to": message.reply_to,
    Topic: message.topic,
    "Content type": message.content_type,
    Priority: String(message.priority),
    Persistent: message.persistent ? "yes" : "no",
    "Delivery count": number(message.delivery_count),
    Expires: message.expiry && localTime(message.expiry),
    "Put by": [message.context.user, message.context.put_application]
      .filter(Boolean)
      .join(", using "),
    Channel: message.dead_letter?.channel,
  });
}

/** @param {Record<string, unknown>} properties */
function propertyList(properties) {
  // An empty string is shown in quotes, since `definitionList` would omit it.
  const entries = Object.entries(properties).map(([name, value]) => [
    name,
    typeof value === "string" && value ? value : JSON.stringify(value),
  ]);
  return definitionList(Object.fromEntries(entries));
}
