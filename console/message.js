// The page of one message, with its whole body, its headers and its properties.

import { actionButton } from "./actions.js";
import { get, getFile, queuePath } from "./api.js";
import { BodyViews } from "./body.js";
import { definitionList, h, inlineCode, section, table } from "./dom.js";
import { localTime, number } from "./format.js";
import { Loader } from "./loader.js";
import { link, param } from "./location.js";
import { messageBadges, summaryLine } from "./message-summary.js";
import { findQueue, queueLink } from "./model.js";
import { repairButtons } from "./repair.js";

/**
 * @param {string} queue
 * @param {string} position
 * @returns {View}
 */
export function messageView(queue, position) {
  /** @type {Loader<{ message: BrowsedMessage, body: BodyViews } | null>} */
  const loader = new Loader();
  /** @type {{ message: BrowsedMessage, body: BodyViews } | undefined} */
  let whole;
  // After a restore, a position may name another message. The id guards against that.
  const selection = () => ({ position, id: param("id") });

  /** @param {AbortSignal} signal */
  const load = async (signal) => {
    // A body never changes, so a later load only needs to see that the message is still there.
    const params = { ...selection(), max_body: whole && 0 };
    /** @type {Page} */
    const { messages } = await get(`${queuePath(queue)}/messages`, params, signal);
    if (messages.length === 0) return null;
    return (whole ??= { message: messages[0], body: new BodyViews(messages[0]) });
  };
  return {
    title: `Message on ${queue}`,
    refresh({ status }) {
      loader.update(param("id") ?? "", String(findQueue(status, queue)?.departures), load);
    },
    stop: () => loader.stop(),
    draw({ status, user }) {
      const id = loader.value?.message.id ?? param("id");
      const traceLink = id && h("a.button", { href: link(["trace"], { id }) }, "Trace");
      const title = h("h1", {}, "Message on ", h("a", { href: queueLink(status, queue) }, queue));
      if (!loader.value) {
        const isGone = loader.value === null;
        const text = isGone ? "This message is no longer on the queue." : "Loading…";
        const note = h("div.empty.card", {}, h("p", {}, text), isGone && traceLink);
        return [title, loader.drawError() || note];
      }
      const { message, body } = loader.value;
      const target = { queue, subject: "this message", selection: selection() };
      const download = actionButton({
        label: "Download",
        subject: "the body",
        run: () => save(queue, selection(), message),
      });
      const buttons = [traceLink, download, user.admin && repairButtons(status, target)];
      return [
        h("div.heading", {}, title, h("div.buttons", {}, buttons)),
        h("div.about", {}, messageBadges(message), h("span.note", {}, summaryLine(message))),
        message.dead_letter && h("p.reason.card.slow", {}, inlineCode(message.dead_letter.detail)),
        section("Body", body.draw()),
        Object.keys(message.properties).length > 0 && section("Properties", propertyTable(message)),
        section("Headers", h("div.card", {}, headerList(message))),
      ];
    },
  };
}

/**
 * Has the browser save the body. The file gets a neutral type and name, so that it is not opened as
 * a page, whatever its sender says that it is.
 * @param {string} queue
 * @param {Params} selection
 * @param {BrowsedMessage} message
 */
async function save(queue, selection, { id, position }) {
  const href = URL.createObjectURL(await getFile(`${queuePath(queue)}/body`, selection));
  const download = `${(id ?? position).replace(/[^\w-]/g, "_").slice(0, 64)}.bin`;
  /** @type {HTMLElement} */ (h("a", { href, download })).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  return undefined;
}

/** @param {BrowsedMessage} message */
function headerList(message) {
  const { context, correlation_id, sequence } = message;
  const correlated = correlation_id && link(["trace"], { correlation_id });
  return definitionList({
    Id: message.id && h("code", {}, message.id),
    "Correlation id": correlated && h("a", { href: correlated }, correlation_id),
    "Reply to": message.reply_to ?? message.reply_topic,
    Topic: message.topic,
    Type: message.type,
    Group: message.group && [message.group, sequence !== undefined && `, number ${sequence}`],
    "Kind of body": String(message.body_kind),
    "Content type": message.content_type,
    "Character set": message.charset,
    Format: message.format,
    Priority: String(message.priority),
    Persistent: message.persistent ? "yes" : "no",
    "Delivery count": number(message.delivery_count),
    Expires: message.expiry && localTime(message.expiry),
    "Put by": [context.user, context.put_application].filter(Boolean).join(", using "),
    "Put at": context.put_time && localTime(context.put_time),
    Channel: message.dead_letter?.channel,
  });
}

/** @param {BrowsedMessage} message */
function propertyTable({ properties, property_types }) {
  const rows = Object.entries(properties).map(([name, value]) => {
    const type = property_types?.[name];
    // Text is quoted, so that it cannot be mistaken for a number. A very large number comes as text.
    const text = typeof value === "string" && type !== "string" ? value : JSON.stringify(value);
    return /** @type {[string, ...Child[]]} */ ([name, name, type, h("code", {}, text)]);
  });
  return table(["Name", "Type", "Value"], rows);
}
