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
 * @property {() => Promise<string> | string} [warning] If this returns text, the user must confirm.
 * @property {string} [slot] Buttons that replace each other share a slot, which keeps the focus.
 * @property {() => Promise<string>} run Performs the action and returns what was done, or throws.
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
  redraw();
  try {
    const warning = await action.warning?.();
    if (!warning || (await confirm(action, warning))) showOutcome("well", await action.run());
  } catch (error) {
    showOutcome("down", `${action.label} ${action.subject}: ${errorText(error)}`);
  }
  busy.delete(key);
  dispatchEvent(new Event("acted"));
}

/**
 * @param {Action} action
 * @param {string} warning
 * @returns {Promise<boolean>}
 */
function confirm({ label, subject }, warning) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("question"));
  const cancel = () => dialog.close();
  /** @param {Event} event */
  const accept = (event) => {
    if (!isRepeatedClick(event)) dialog.close("yes");
  };
  dialog.replaceChildren(
    h("h2", { id: "asked" }, `${label} ${subject}?`),
    h("p", {}, warning),
    h(
      "div.buttons",
      {},
      h("button", { type: "button", autofocus: true, onclick: cancel }, "Cancel"),
      h("button.danger", { type: "button", onclick: accept }, label),
    ),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}

/**
 * @param {string} health
 * @param {string} text
 */
function showOutcome(health, text) {
  const close = h("button", { type: "button", onclick: clearOutcome }, "Close");
  byId("outcome").replaceChildren(h(`div.card.${health}`, {}, h("p", {}, inlineCode(text)), close));
}

export function clearOutcome() {
  patch(byId("outcome"), []);
}

/**
 * Draws the note that replaces the buttons for a user who is not an administrator.
 * @param {User} user
 */
export function readOnlyNote({ user }) {
  const remedy = "To make changes, the user needs `admin = true` in [[access]].";
  return h("p.note", {}, inlineCode(`User ${user} cannot make changes here. ${remedy}`));
}
