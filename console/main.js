// The frame of every page: which view is shown, signing in, and keeping in touch with the agent.

import { forget } from "./actions.js";
import { Refusal, explain, isSignedIn, signIn, signOut } from "./api.js";
import { channelView } from "./channel.js";
import { h, part, patch, prose } from "./dom.js";
import { queueNamed, read, troubles } from "./model.js";
import { overview } from "./overview.js";
import { deadLettersView, queueView } from "./queue.js";
import { clock, number, size } from "./words.js";

const POLL_MS = 2000;

/** @type {Picture | undefined} */
let picture;
let view = chosenView();
/** When the picture was read. */
let time = 0;
/** Why it could not be read again. */
let silence = "";
/** While the form for signing in is shown, what it says. @type {string | undefined} */
let challenge;
let hasAnonymous = false;
let polls = 0;
let timer = 0;

/** @returns {View} */
function chosenView() {
  try {
    const [, kind, name, partner] = location.hash.split("/").map(decodeURIComponent);
    if (kind === "channel" && name && partner) return channelView(name, partner);
    if (kind === "queue" && name) return queueView(name);
    if (kind === "dead-letters") return deadLettersView();
  } catch {
    // An address that was mistyped leads to the first page.
  }
  return overview();
}

/** A later poll overtakes an earlier one. */
async function poll() {
  const turn = ++polls;
  clearTimeout(timer);
  if (challenge !== undefined) return;
  const [fresh, error] = await read(picture).then((fresh) => [fresh], (error) => [undefined, error]);
  if (turn !== polls) return;
  if (error instanceof Refusal && [401, 403].includes(error.status)) {
    return askWho(isSignedIn() || error.status === 403 ? error.message : "");
  }
  const isNew = fresh && (!picture || silence);
  silence = fresh ? "" : explain(error);
  if (fresh) [picture, time] = [fresh, Date.now()];
  hasAnonymous ||= Boolean(fresh?.user.anonymous);
  if (isNew) view.refresh?.();
  draw();
  timer = setTimeout(poll, POLL_MS);
}

/** Nothing that one user was shown stays for the next. @param {string | undefined} text */
function askWho(text) {
  signOut();
  forget();
  [challenge, picture, silence, view] = [text, undefined, "", chosenView()];
  draw();
  part("user")?.focus();
  poll();
}

function draw() {
  const count = picture ? troubles(picture.status).length : 0;
  const lead = silence ? "(no contact) " : count > 0 ? `(${count}) ` : "";
  document.title = picture ? `${lead}${view.title} · ${picture.status.name}` : "xmitq";
  const brand = h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), picture?.status.name ?? "xmitq");
  patch(part("bar"), [brand, picture && bar(picture, count)]);
  const age = picture ? ` What is shown is from ${clock(time)}.` : "";
  patch(part("page"), [
    challenge !== undefined && signInForm(challenge),
    silence && h("p.reason.card.down", { role: "alert" }, h("strong", {}, "No contact: "), `${silence}.${age} Trying again.`),
    picture && h(`div.view.${silence ? "stale" : ""}`, { "data-key": location.hash }, view.draw(picture)),
  ]);
}

/** @param {Picture} picture @param {number} count */
function bar({ status, user }, count) {
  const dead = queueNamed(status, status.dead_letter_queue)?.depth ?? 0;
  /** @param {string} title @param {string} href @param {Child} [more] */
  const tab = (title, href, more) => h("a", { href, "aria-current": view.title === title && "page" }, title, more);
  const [health, verdict] = silence ? ["down", "No contact"] : count > 0 ? ["slow", `${count} to look at`] : status.standby ? ["idle", "Standby"] : ["well", "All is well"];
  const [change, next] = isSignedIn() ? ["Sign out", undefined] : ["Sign in", ""];
  return [
    h(`span.badge.${health}`, { role: "status" }, verdict),
    h("nav", {}, tab("Overview", "#/"), tab("Dead letters", "#/dead-letters", dead > 0 && h("span.count", {}, number(dead)))),
    h(
      "div.who",
      {},
      h("span.note", {}, status.disk_free !== null && `${size(status.disk_free)} of disk free · `, user.user),
      h("button", { type: "button", onclick: () => askWho(next) }, change),
    ),
  ];
}

/** @param {string} refusal */
function signInForm(refusal) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    signIn(String(form.get("user")).trim(), String(form.get("password")));
    challenge = undefined;
    poll();
  };
  return h(
    "form.entry.card",
    { onsubmit },
    h("h1", {}, "Sign in"),
    h("label", {}, "User", h("input", { id: "user", name: "user", autocomplete: "username", autocapitalize: "none", required: true })),
    h("label", {}, "Password", h("input", { name: "password", type: "password", autocomplete: "current-password", required: true })),
    refusal && h("p.reason.down", { role: "alert" }, prose(refusal)),
    h("button.primary", {}, "Sign in"),
    hasAnonymous && h("a.note", { href: "." }, "Go on without a password"),
  );
}

addEventListener("hashchange", () => {
  view = chosenView();
  forget();
  draw();
  if (picture) view.refresh?.();
  part("page").focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("acted", async () => {
  await Promise.all([view.refresh?.(), poll()]);
  // The button may have gone with its message.
  if (document.activeElement === document.body) part("page").focus({ preventScroll: true });
});
addEventListener("redraw", draw);
// A browser slows the timers of a tab that is hidden.
document.addEventListener("visibilitychange", () => document.hidden || poll());
draw();
poll();
