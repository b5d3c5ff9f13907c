// Lists a queue's messages, with a search, and with buttons for the messages that are chosen.

import { h, inlineCode, redraw } from "./dom.js";
import { count, localTime, number } from "./format.js";
import { Loader } from "./loader.js";
import { link, linkHere, param } from "./location.js";
import { messageBadges, messageLink, preview, summaryLine } from "./message-summary.js";
import { queueVersion } from "./model.js";
import { repairButtons } from "./repair.js";
import { findPage } from "./search.js";

/**
 * A part of the queue that the page has chosen, such as a group of dead letters.
 * @typedef {{ params: Params, subject: string }} Subset
 */

export class MessageList {
  /** @type {Loader<import("./search.js").Found>} */
  #loader = new Loader();
  /** The text in the search field, once the user has changed it. */
  #typed = /** @type {string | undefined} */ (undefined);
  /** How many messages the running search has looked at. */
  #examined = 0;
  /**
   * The positions of the messages that are ticked.
   * @type {Set<string>}
   */
  #ticked = new Set();
  /**
   * For each cursor, the one of the page before. The first page has an empty cursor.
   * @type {Map<string, string>}
   */
  #previousCursors = new Map();
  #key = "";

  /**
   * @param {Queue} queue
   * @param {string} path
   * @param {Subset} subset
   */
  refresh(queue, path, { params }) {
    const text = param("search") ?? "";
    const cursor = param("cursor");
    const key = JSON.stringify([text, cursor, params]);
    if (key !== this.#key) {
      this.#key = key;
      this.#typed = undefined;
      this.#examined = 0;
      this.#ticked.clear();
    }
    /** @param {number} examined */
    const onProgress = (examined) => {
      this.#examined = examined;
      redraw();
    };
    this.#loader.update(key, queueVersion(queue), (signal) =>
      findPage({ path, params, signal, onProgress }, text, cursor),
    );
  }

  stop() {
    this.#loader.stop();
  }

  /**
   * @param {Snapshot} snapshot
   * @param {Queue} queue
   * @param {Subset} subset
   */
  draw({ status, user }, queue, subset) {
    const found = this.#loader.value;
    if (!found) return [this.#searchForm(), this.#loader.drawError() || this.#progress(queue)];
    const rows = found.messages.map((message) => this.#row(queue, message, user.admin));
    return [
      this.#searchForm(),
      user.admin && rows.length > 0 && this.#toolbar(status, queue, subset, found),
      rows.length > 0 ? h("ul.messages.card", {}, rows) : emptyNote(found),
      this.#paging(queue, found),
    ];
  }

  #searchForm() {
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      const search = (this.#typed ?? param("search") ?? "").trim() || undefined;
      this.#typed = undefined;
      location.hash = linkHere({ search, cursor: undefined, page: undefined });
      dispatchEvent(new Event("acted"));
    };
    /** @param {Event} event */
    const oninput = (event) => {
      this.#typed = /** @type {HTMLInputElement} */ (event.target).value;
      redraw();
    };
    const input = h("input", {
      oninput,
      value: this.#typed ?? param("search") ?? "",
      "aria-label": "Id or selector",
      placeholder: "An id, or a selector such as shop = 12",
      autocapitalize: "none",
      spellcheck: "false",
    });
    return h("form.find", { onsubmit }, input, h("button", {}, "Search"));
  }

  /** @param {Queue} queue */
  #progress({ depth }) {
    const examined = `${number(Math.min(this.#examined, depth))} of ${count(depth, "message")}`;
    const text = this.#examined > 0 ? `Searching: looked at ${examined}…` : "Loading…";
    return h("p.empty.card", { "aria-busy": "true" }, text);
  }

  /**
   * The buttons apply to the ticked messages, or else to everything that the search finds.
   * @param {Status} status
   * @param {Queue} queue
   * @param {Subset} subset
   * @param {import("./search.js").Found} found
   */
  #toolbar(status, { name }, subset, { messages, selection }) {
    const listed = messages.map((message) => message.position);
    const position = listed.filter((it) => this.#ticked.has(it));
    const search = param("search");
    const onclick = () => {
      this.#ticked = new Set(position.length === listed.length ? [] : listed);
      redraw();
    };
    const checked = position.length === listed.length;
    const tickAll = h("input", { type: "checkbox", checked, onclick });
    const label = position.length > 0 ? `${number(position.length)} selected` : "Select this page";
    const target =
      position.length > 0
        ? { subject: "the selected messages", selection: { position } }
        : {
            subject: search ? `${subset.subject} that match ${search}` : subset.subject,
            selection: { ...subset.params, ...selection },
            scope: "all",
          };
    // The user must not take "all" to mean the results of a search that has not been made.
    const isUnsearched = this.#typed !== undefined && this.#typed.trim() !== (search ?? "");
    const buttons = isUnsearched
      ? h("span.note", {}, "Press Enter to search")
      : repairButtons(status, { queue: name, ...target });
    return h(
      "div.toolbar",
      {},
      h("label.choice", {}, tickAll, label),
      h("div.buttons", {}, buttons),
    );
  }

  /**
   * @param {Queue} queue
   * @param {BrowsedMessage} message
   * @param {boolean} canTick
   */
  #row(queue, message, canTick) {
    const { position, dead_letter } = message;
    const onclick = () => {
      if (!this.#ticked.delete(position)) this.#ticked.add(position);
      redraw();
    };
    const checked = this.#ticked.has(position);
    const label = `Select message ${message.id ?? position}`;
    return h(
      "li.message",
      { "data-key": position },
      canTick && h("input", { type: "checkbox", "aria-label": label, checked, onclick }),
      h(
        "div",
        {},
        h("a.preview", { href: messageLink(queue.name, message) }, preview(message)),
        h("div.about", {}, messageBadges(message), h("span.note", {}, summaryLine(message))),
        dead_letter && !param("reason") && h("p.brief.note", {}, inlineCode(dead_letter.detail)),
      ),
    );
  }

  /**
   * @param {Queue} queue
   * @param {import("./search.js").Found} found
   */
  #paging({ depth }, { next }) {
    const cursor = param("cursor") ?? "";
    const page = Math.max(1, Math.trunc(Number(param("page"))) || 1);
    if (next) this.#previousCursors.set(next, cursor);
    /**
     * @param {string} label
     * @param {string} target
     * @param {number} targetPage
     */
    const pageLink = (label, target, targetPage) => {
      const href = linkHere({
        cursor: target || undefined,
        page: target ? String(targetPage) : undefined,
      });
      return h("a.button", { "data-key": label, href }, label);
    };
    // A link that has been shared gives no way to find the page before.
    const previous = this.#previousCursors.get(cursor);
    const time = localTime(this.#loader.time);
    return h(
      "div.paging",
      {},
      h(
        "span.note",
        {},
        `Page ${number(page)}, as of ${time}. The queue has ${count(depth, "message")}.`,
      ),
      cursor &&
        (previous === undefined
          ? pageLink("First page", "", 1)
          : pageLink("Previous", previous, page - 1)),
      next && pageLink("Next", next, page + 1),
    );
  }
}

/** @param {import("./search.js").Found} found */
function emptyNote({ selection, alternative }) {
  /** @param {...Child} content */
  const note = (...content) =>
    h(
      "div.empty.card",
      {},
      content.map((line) => h("p", {}, line)),
    );
  if (param("cursor")) return note("There are no more messages.");
  if (alternative) {
    const suggestion = h(
      "a",
      { href: linkHere({ search: alternative }) },
      h("code", {}, alternative),
    );
    const why = "A selector compares types too, so a number or a boolean never equals text.";
    return note("No message on the queue matches.", why, ["Some do match ", suggestion]);
  }
  if (selection.id) {
    const trace = h("a", { href: link(["trace"], { id: String(selection.id) }) }, "Trace it");
    return note("No message on the queue has this id or correlation id.", [
      trace,
      " to see where it went.",
    ]);
  }
  return note(selection.selector ? "No message on the queue matches." : "There are no messages.");
}
