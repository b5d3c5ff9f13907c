// The form with which a user begins a session.

import { errorText, signIn } from "./api.js";
import { h, inlineCode } from "./dom.js";

/**
 * @param {string} message Why the user must sign in. It may be empty.
 * @param {boolean} allowsAnonymous
 * @param {(failure: string | undefined) => void} onAttempt
 */
export function signInForm(message, allowsAnonymous, onAttempt) {
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const attempt = signIn(String(form.get("user")).trim(), String(form.get("password")));
    onAttempt(await attempt.then(() => undefined, errorText));
  };
  const user = h("input", {
    id: "user",
    name: "user",
    autocomplete: "username",
    autocapitalize: "none",
    required: true,
  });
  const password = h("input", {
    name: "password",
    type: "password",
    autocomplete: "current-password",
    required: true,
  });
  return h(
    "form.entry.card",
    { onsubmit },
    h("h1", {}, "Sign in"),
    h("label.field", {}, "User", user),
    h("label.field", {}, "Password", password),
    message && h("p.reason.down", { role: "alert" }, inlineCode(message)),
    h("button.primary", {}, "Sign in"),
    allowsAnonymous && h("a.note", { href: "." }, "Continue without a password"),
  );
}
