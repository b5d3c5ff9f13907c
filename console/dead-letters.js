// The page of the dead letters, with the buttons that replay and discard them.

import { actionButton, readOnlyNote } from "./actions.js";
import { post } from "./api.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { MessageBrowser } from "./messages.js";
import { findQueue } from "./model.js";
import { missingQueueNote } from "./queue.js";

/** @returns {View} */
export function deadLettersView() {
  const browser = new MessageBrowser("dead-letters");
  return {
    title: "Dead letters",
    refresh: () => browser.load(),
    draw({ status, user }) {
      const queue = findQueue(status, status.dead_letter_queue);
      const heading = h(
        "div.heading",
        {},
        h("h1", {}, "Dead letters"),
        h("span.note", {}, `on queue ${status.dead_letter_queue}`),
        user.admin
          ? Boolean(queue?.depth) && h("div.buttons", {}, replayAllButton(browser))
          : readOnlyNote(user),
      );
      if (!queue && !status.store_open) return [heading, missingQueueNote(status)];
      return [heading, browser.draw(queue, ({ id }) => user.admin && id && messageButtons(id))];
    },
  };
}

/** @param {string} id */
function messageButtons(id) {
  return [
    actionButton({
      label: "Replay",
      subject: id,
      warning: () => sharedIdWarning(id, "replayed"),
      run: () => repair("replay", { id }),
    }),
    actionButton({
      label: "Discard",
      subject: id,
      warning: async () =>
        (await sharedIdWarning(id, "permanently deleted")) ||
        "The dead letter will be permanently deleted. This cannot be undone.",
      run: () => repair("discard", { id }),
    }),
  ];
}

/**
 * Returns a warning if several dead letters have this id, as the copies of a message that was sent
 * to a list of queues do. Otherwise it returns an empty string.
 * @param {string} id
 * @param {string} effect What the action does to them.
 */
async function sharedIdWarning(id, effect) {
  /** @type {Repaired} */
  const { done } = await post("dead-letters/discard", { id, dry_run: true });
  if (done <= 1) return "";
  return `${number(done)} dead letters have this id. All of them will be ${effect}.`;
}

/**
 * The button uses the selector as it is typed, even if it has not been submitted. So it shows the
 * matching dead letters before it asks for confirmation.
 * @param {MessageBrowser} browser
 */
function replayAllButton(browser) {
  const selector = browser.typedSelector;
  return actionButton({
    label: "Replay all",
    subject: selector ? `dead letters where ${selector}` : "dead letters",
    warning: async () => {
      await browser.applySelector();
      return (
        "Each dead letter will be sent to its destination again. " +
        "A dead letter that is refused again will stay on the dead-letter queue."
      );
    },
    run: () => repair("replay", selector ? { selector } : { all: true }),
  });
}

/**
 * Returns a summary of what was done, or throws if any dead letter was left.
 * @param {"replay" | "discard"} action
 * @param {Params} selection
 */
async function repair(action, selection) {
  /** @type {Repaired} */
  const { done, left, missing } = await post(`dead-letters/${action}`, selection);
  const verb = action === "replay" ? "Replayed" : "Discarded";
  const summary = `${verb} ${count(done, "dead letter")}.`;
  const failures = left.map(
    (group) =>
      `${count(group.count, "dead letter")} could not be ${verb.toLowerCase()} ` +
      `(${group.reason}): ${group.detail}`,
  );
  if (missing.length > 0) failures.push("the message is no longer on the dead-letter queue");
  if (failures.length === 0) return summary;
  const problems = failures.join("; ");
  throw new Error(done > 0 ? `${summary} ${problems}` : problems);
}
