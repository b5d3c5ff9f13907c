// The console's entry point. It chooses the view, signs the user in, and polls the agent.

import { clearOutcome, clearQuestion, showOutcome } from "./actions.js";
import { ApiError, SESSION_KEY, errorText, forgetSession, isSignedIn, signOut } from "./api.js";
import { channelView } from "./channel.js";
import { deadLettersView } from "./dead-letters.js";
import { byId, h, patch } from "./dom.js";
import { count, localTime, number, size } from "./format.js";
import { reloadAll } from "./loader.js";
import { currentPath } from "./location.js";
import { messageView } from "./message.js";
import { alerts, fetchSnapshot, findQueue } from "./model.js";
import { overview } from "./overview.js";
import { partnerView } from "./partners.js";
import { queueView } from "./queue.js";
import { signInForm } from "./sign-in.js";
import { traceView } from "./trace.js";

const POLL_MS = 2000;

let view = viewFromLocation();
let viewPath = currentPath();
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
    const [, kind, name, detail] = currentPath().split("/").map(decodeURIComponent);
    if (kind === "channel" && name && detail) return channelView(name, detail);
    if (kind === "message" && name && detail) return messageView(name, detail);
    if (kind === "partner" && name) return partnerView(name);
    if (kind === "trace") return traceView();
    if (kind === "queue" && name) return queueView(name);
    if (kind === "dead-letters") return deadLettersView();
  } catch {
    // A malformed address leads to the overview.
  }
  return overview();
}

function openView() {
  view.stop?.();
  view = viewFromLocation();
  viewPath = currentPath();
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
    const message = isSignedIn() || error.status === 403 ? error.message : "";
    forgetSession();
    resetSession(message);
    return;
  }
  if (fetched) {
    if (pollError) reloadAll();
    snapshot = fetched;
    snapshotTime = Date.now();
    pollError = "";
    allowsAnonymous ||= fetched.user.anonymous;
  } else {
    pollError = errorText(error);
  }
  draw();
  pollTimer = setTimeout(poll, POLL_MS);
}

/**
 * Clears everything that the user was shown, so that the next user cannot see it.
 * @param {string | undefined} message The text for the sign-in form. If it is undefined, the
 *   console first tries to continue without a password.
 */
function resetSession(message) {
  clearOutcome();
  clearQuestion();
  signInMessage = message;
  snapshot = undefined;
  pollError = "";
  openView();
  draw();
  byId("user")?.focus();
  poll();
}

function draw() {
  if (snapshot && currentPath() === viewPath) view.refresh?.(snapshot);
  const alertCount = snapshot ? alerts(snapshot.status).length : 0;
  document.title = documentTitle(alertCount);
  const icon = h("img", { src: "console/icon.svg", alt: "" });
  const brand = h("a.brand", { href: "#/" }, icon, snapshot?.status.name ?? "xmitq");
  patch(byId("bar"), [brand, snapshot && topBar(snapshot, alertCount)]);
  const staleClass = pollError ? "stale" : "";
  patch(byId("page"), [
    signInMessage !== undefined && signInForm(signInMessage, allowsAnonymous, onSignInAttempt),
    pollError && noContactNotice(),
    snapshot && h(`div.view.${staleClass}`, { "data-key": viewPath }, view.draw(snapshot)),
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
    ? h("button", { type: "button", onclick: leave }, "Sign out")
    : h("button", { type: "button", onclick: () => resetSession("") }, "Sign in");
  const { health, text } = overallHealth(status, alertCount);
  return [
    h(`span.badge.${health}`, { role: "status" }, text),
    h(
      "nav",
      { "aria-label": "Pages" },
      tab("Overview", "#/"),
      tab("Dead letters", "#/dead-letters", deadLetterCount),
      tab("Trace", "#/trace"),
    ),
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

/** Ends the session here and on the agent. */
async function leave() {
  const ending = signOut();
  resetSession(undefined);
  try {
    await ending;
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return;
    const text = `This browser has forgotten the session, but the agent was not told: ${errorText(error)}`;
    showOutcome({ health: "slow", text });
  }
}

/** @param {string | undefined} failure */
function onSignInAttempt(failure) {
  signInMessage = failure;
  draw();
  poll();
}

addEventListener("hashchange", () => {
  // A change of the parameters alone stays on the same page.
  if (currentPath() === viewPath) return draw();
  openView();
  clearOutcome();
  draw();
  byId("page").focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("acted", async () => {
  reloadAll();
  draw();
  await poll();
  // The button that had the focus may have been removed along with its message.
  if (document.activeElement === document.body) byId("page").focus({ preventScroll: true });
});
addEventListener("redraw", draw);
// Another tab has signed in or out.
addEventListener("storage", ({ key }) => {
  if (key === SESSION_KEY || key === null) resetSession(undefined);
});
// A browser slows the timers of a hidden tab, so the page may be stale when it is shown again.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) poll();
});
draw();
poll();
