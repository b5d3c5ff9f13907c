// The console's entry point. It chooses the view, signs the user in, and polls the agent.

import { clearOutcome } from "./actions.js";
import { ApiError, errorText, isSignedIn, signIn, signOut } from "./api.js";
import { channelView } from "./channel.js";
import { deadLettersView } from "./dead-letters.js";
import { byId, h, inlineCode, patch } from "./dom.js";
import { count, localTime, number, size } from "./format.js";
import { alerts, fetchSnapshot, findQueue } from "./model.js";
import { overview } from "./overview.js";
import { queueView } from "./queue.js";

const POLL_MS = 2000;

let view = viewFromLocation();
/** @type {Snapshot | undefined} */
let snapshot;
let snapshotTime = 0;
/** Why the last poll failed. It is empty if the poll succeeded. */
let pollError = "";
/**
 * The error on the sign-in form, which may be empty. The form is hidden while this is undefined.
 * @type {string | undefined}
 */
let signInMessage;
let allowsAnonymous = false;
let latestPoll = 0;
let pollTimer = 0;

/** @returns {View} */
function viewFromLocation() {
  try {
    const [, kind, name, partner] = location.hash.split("/").map(decodeURIComponent);
    if (kind === "channel" && name && partner) return channelView(name, partner);
    if (kind === "queue" && name) return queueView(name);
    if (kind === "dead-letters") return deadLettersView();
  } catch {
    // A malformed address leads to the overview.
  }
  return overview();
}

/** Fetches a snapshot, draws it, and schedules the next poll. */
async function poll() {
  const thisPoll = ++latestPoll;
  clearTimeout(pollTimer);
  if (signInMessage !== undefined) return;
  let fetched;
  let error;
  try {
    fetched = await fetchSnapshot(snapshot);
  } catch (caught) {
    error = caught;
  }
  // A poll that has started in the meantime replaces this one.
  if (thisPoll !== latestPoll) return;
  if (error instanceof ApiError && [401, 403].includes(error.status)) {
    resetSession(isSignedIn() || error.status === 403 ? error.message : "");
    return;
  }
  if (fetched) {
    const wasOutOfContact = !snapshot || pollError !== "";
    snapshot = fetched;
    snapshotTime = Date.now();
    pollError = "";
    allowsAnonymous ||= fetched.user.anonymous;
    if (wasOutOfContact) view.refresh?.();
  } else {
    pollError = errorText(error);
  }
  draw();
  pollTimer = setTimeout(poll, POLL_MS);
}

/**
 * Signs out, and clears everything that the user was shown so that the next user cannot see it.
 * @param {string | undefined} message The text for the sign-in form. If it is undefined, the
 *   console first tries to continue without a password.
 */
function resetSession(message) {
  signOut();
  clearOutcome();
  signInMessage = message;
  snapshot = undefined;
  pollError = "";
  view = viewFromLocation();
  draw();
  byId("user")?.focus();
  poll();
}

function draw() {
  const alertCount = snapshot ? alerts(snapshot.status).length : 0;
  document.title = documentTitle(alertCount);
  const icon = h("img", { src: "console/icon.svg", alt: "" });
  const brand = h("a.brand", { href: "#/" }, icon, snapshot?.status.name ?? "xmitq");
  patch(byId("bar"), [brand, snapshot && topBar(snapshot, alertCount)]);
  const staleClass = pollError ? "stale" : "";
  patch(byId("page"), [
    signInMessage !== undefined && signInForm(signInMessage),
    pollError && noContactNotice(),
    snapshot && h(`div.view.${staleClass}`, { "data-key": location.hash }, view.draw(snapshot)),
  ]);
}

/** @param {number} alertCount */
function documentTitle(alertCount) {
  if (!snapshot) return "xmitq";
  const title = `${view.title} · ${snapshot.status.name}`;
  if (pollError) return `(no contact) ${title}`;
  return alertCount > 0 ? `(${alertCount}) ${title}` : title;
}

function noContactNotice() {
  const age = snapshot ? ` The data shown is from ${localTime(snapshotTime)}.` : "";
  const text = `${pollError}.${age} The console will keep trying.`;
  const heading = h("strong", {}, "Cannot update the page: ");
  return h("p.reason.card.down", { role: "alert" }, heading, text);
}

/**
 * @param {Snapshot} snapshot
 * @param {number} alertCount
 */
function topBar({ status, user }, alertCount) {
  const deadLetters = findQueue(status, status.dead_letter_queue)?.depth ?? 0;
  const deadLetterCount = deadLetters > 0 && h("span.count", {}, number(deadLetters));
  const diskFree = status.disk_free !== null && `${size(status.disk_free)} free on disk · `;
  const sessionButton = isSignedIn()
    ? h("button", { type: "button", onclick: () => resetSession(undefined) }, "Sign out")
    : h("button", { type: "button", onclick: () => resetSession("") }, "Sign in");
  const { health, text } = overallHealth(status, alertCount);
  return [
    h(`span.badge.${health}`, { role: "status" }, text),
    h("nav", {}, tab("Overview", "#/"), tab("Dead letters", "#/dead-letters", deadLetterCount)),
    h("div.who", {}, h("span.note", {}, diskFree, user.user), sessionButton),
  ];
}

/**
 * @param {Status} status
 * @param {number} alertCount
 */
function overallHealth(status, alertCount) {
  if (pollError) return { health: "down", text: "No contact" };
  if (alertCount > 0) return { health: "slow", text: count(alertCount, "problem") };
  if (status.standby) return { health: "idle", text: "Standby" };
  return { health: "well", text: "Healthy" };
}

/**
 * @param {string} title
 * @param {string} href
 * @param {Child} [suffix]
 */
function tab(title, href, suffix) {
  return h("a", { href, "aria-current": view.title === title && "page" }, title, suffix);
}

/** @param {string} message */
function signInForm(message) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    signIn(String(form.get("user")).trim(), String(form.get("password")));
    signInMessage = undefined;
    poll();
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
    h("label", {}, "User", user),
    h("label", {}, "Password", password),
    message && h("p.reason.down", { role: "alert" }, inlineCode(message)),
    h("button.primary", {}, "Sign in"),
    allowsAnonymous && h("a.note", { href: "." }, "Continue without a password"),
  );
}

addEventListener("hashchange", () => {
  view = viewFromLocation();
  clearOutcome();
  draw();
  if (snapshot) view.refresh?.();
  byId("page").focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("acted", async () => {
  await Promise.all([view.refresh?.(), poll()]);
  // The button that had the focus may have been removed along with its message.
  if (document.activeElement === document.body) byId("page").focus({ preventScroll: true });
});
addEventListener("redraw", draw);
// A browser slows the timers of a hidden tab, so the page may be stale when it is shown again.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) poll();
});
draw();
poll();
