// Draws the buttons that change something. They ask for confirmation, and report the outcome.

import { errorText } from "./api.js";
import { byId, h, inlineCode, patch, redraw } from "./dom.js";

/**
 * The keys of the actions that are in progress.
 * @type {Set<string>}
 */
const busy = new Set();

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} subject What the action applies to.
 * @property {string} [slot] Buttons that replace each other share a slot, which keeps the focus.
 * @property {() => Promise<Outcome | undefined>} run Performs the action and says what came of it,
 *   or throws. It returns nothing if the user has cancelled.
 */

/** @param {Action} action */
export function actionButton(action) {
  const key = `${action.slot ?? action.label} ${action.subject}`;
  const attributes = {
    type: "button",
    "data-key": key,
    "aria-label": `${action.label} ${action.subject}`,
    // The `disabled` attribute would make the button lose the focus.
    "aria-disabled": String(busy.has(key)),
    /** @param {Event} event */
    onclick: (event) => {
      if (!busy.has(key) && !isRepeatedClick(event)) perform(key, action);
    },
  };
  return h("button", attributes, action.label);
}

/**
 * The second click of a double click is ignored, because another button may have moved under the
 * pointer by then.
 * @param {Event} event
 */
const isRepeatedClick = (event) => event instanceof MouseEvent && event.detail > 1;

/**
 * @param {string} key
 * @param {Action} action
 */
async function perform(key, action) {
  busy.add(key);
  clearOutcome();
  redraw();
  try {
    const outcome = await action.run();
    if (outcome) showOutcome(outcome);
  } catch (error) {
    showOutcome({ health: "down", text: `${action.label} ${action.subject}: ${errorText(error)}` });
  }
  busy.delete(key);
  dispatchEvent(new Event("acted"));
}

/**
 * Asks the user to confirm. Returns what was entered in any fields, or nothing after a cancel.
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.label The text of the button that confirms.
 * @param {Child} question.content
 * @param {boolean} [question.isHarmless] Nothing can be lost, so the button is not red.
 * @returns {Promise<FormData | undefined>}
 */
export function confirm({ title, label, content, isHarmless }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("question"));
  const cancel = () => dialog.close();
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  /** @param {Event} event */
  const onclick = (event) => {
    if (isRepeatedClick(event)) event.preventDefault();
  };
  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: "asked" }, title),
    content,
    h(
      "div.buttons",
      {},
      h("button", { type: "button", autofocus: true, onclick: cancel }, "Cancel"),
      h(isHarmless ? "button.primary" : "button.danger", { onclick }, label),
    ),
  );
  // Another action may still be waiting for its answer, and must not take this one for its own.
  if (dialog.open) return Promise.resolve(undefined);
  dialog.replaceChildren(form);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    const answers = () => new FormData(/** @type {HTMLFormElement} */ (form));
    const onclose = () => resolve(dialog.returnValue === "yes" ? answers() : undefined);
    dialog.addEventListener("close", onclose, { once: true });
  });
}

/** @param {Outcome} outcome */
export function showOutcome({ health, text }) {
  const close = h("button", { type: "button", onclick: clearOutcome }, "Close");
  const lines = [text].flat().map((line) => h("p", {}, inlineCode(line)));
  byId("outcome").replaceChildren(h(`div.card.${health}`, {}, h("div", {}, lines), close));
}

export function clearOutcome() {
  patch(byId("outcome"), []);
}

/** Cancels any question, and removes what it showed. */
export function clearQuestion() {
  const dialog = /** @type {HTMLDialogElement} */ (byId("question"));
  dialog.close();
  dialog.replaceChildren();
}

/**
 * Draws the note that replaces the buttons for a user who is not an administrator.
 * @param {User} user
 */
export function readOnlyNote({ user }) {
  const remedy = "To make changes, the user needs `admin = true` in [[access]].";
  return h("p.note", {}, inlineCode(`User ${user} cannot make changes here. ${remedy}`));
}
