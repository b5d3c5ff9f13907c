// Buttons that change something: asking first, and saying what came of it.

import { explain } from "./api.js";
import { h, part, patch, prose, redraw } from "./dom.js";

/** The keys of those that are under way. @type {Set<string>} */
const busy = new Set();

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} subject What it acts on.
 * @property {() => Promise<string> | string} [warning] If this says anything, the user is asked first.
 * @property {string} [place] Buttons that take turns in one place share it, and so the focus.
 * @property {() => Promise<string>} run Says what was done, or throws.
 */

/** @param {Action} action */
export function button(action) {
  const key = `${action.place ?? action.label} ${action.subject}`;
  const attributes = {
    type: "button",
    "data-key": key,
    "aria-label": `${action.label} ${action.subject}`,
    // A disabled button would lose the focus.
    "aria-disabled": String(busy.has(key)),
    /** @param {Event} event */
    onclick: (event) => busy.has(key) || isRepeat(event) || act(key, action),
  };
  return h("button", attributes, action.label);
}

/**
 * By the second click of a double click, another button may have moved under the pointer.
 * @param {Event} event
 */
const isRepeat = (event) => event instanceof MouseEvent && event.detail > 1;

/** @param {string} key @param {Action} action */
async function act(key, action) {
  busy.add(key);
  redraw();
  try {
    const warning = await action.warning?.();
    if (!warning || (await confirm(action, warning))) tell("well", await action.run());
  } catch (error) {
    tell("down", `${action.label} ${action.subject}: ${explain(error)}`);
  }
  busy.delete(key);
  dispatchEvent(new Event("acted"));
}

/** @param {Action} action @param {string} warning @returns {Promise<boolean>} */
function confirm({ label, subject }, warning) {
  const dialog = /** @type {HTMLDialogElement} */ (part("question"));
  dialog.replaceChildren(
    h("h2", { id: "asked" }, `${label} ${subject}?`),
    h("p", {}, warning),
    h(
      "div.buttons",
      {},
      h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel"),
      h("button.danger", { type: "button", onclick: (event) => isRepeat(event) || dialog.close("yes") }, label),
    ),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** @param {string} health @param {string} text */
function tell(health, text) {
  const close = h("button", { type: "button", onclick: forget }, "Close");
  part("outcome").replaceChildren(h(`div.card.${health}`, {}, h("p", {}, prose(text)), close));
}

export function forget() {
  patch(part("outcome"), []);
}

/** In place of buttons. @param {User} user */
export function onlyLooks({ user }) {
  return h("p.note", {}, prose(`${user} may look, and not act: that needs \`admin = true\`.`));
}
