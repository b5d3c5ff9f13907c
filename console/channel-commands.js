// The commands that control a channel, as actions for buttons.

import { confirm, showOutcome } from "./actions.js";
import { poll, post } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { hasOtherPartners } from "./model.js";

/** @typedef {import("./actions.js").Action} Action */

/** How long to watch a channel that has been told to connect. */
const WATCH_MS = 20000;
const WATCH_STEP_MS = 250;
/** A connection can fail on its first message, so it must last this many looks to count. */
const STEADY_LOOKS = 5;

const STOP_WARNING =
  "The channel will move no messages until it is started again. " +
  "Restarting the agent will not start the channel. Messages will wait on their queues.";

const RESOLUTIONS = {
  resend: {
    label: "Resend",
    risk: "If the partner has already received any of them, those will arrive twice.",
  },
  discard: {
    label: "Discard",
    risk: "If the partner has not received them, they are lost. This cannot be undone.",
  },
};

/**
 * Returns the partner to name in a command. There is none if the status entry represents all
 * clients, or a pattern that no partner has matched yet.
 * @param {Channel} channel
 */
export function singlePartner({ type, partner }) {
  return type === "client" || /[*, ]/.test(partner) ? undefined : partner;
}

/**
 * @param {Status} status
 * @param {Channel} channel
 */
const subjectOf = (status, channel) =>
  hasOtherPartners(status, channel) ? `${channel.name} for ${channel.partner}` : channel.name;

/**
 * Sends a command, and returns the agent's notes on it, which may be empty.
 * @param {string} name
 * @param {string} action
 * @param {Params} [params] Without `partner`, the command applies to all partners.
 */
async function sendCommand(name, action, params) {
  /** @type {Notes} */
  const { notes } = await post(`channels/${encodeURIComponent(name)}/${action}`, params);
  return notes.join("; ");
}

/**
 * @param {string} text
 * @returns {Outcome}
 */
const success = (text) => ({ health: "well", text });

/**
 * Asks before an action that may do harm, and then runs it.
 * @param {string} label
 * @param {string} subject
 * @param {string} warning
 * @param {() => Promise<Outcome>} run
 * @returns {Action}
 */
function withWarning(label, subject, warning, run) {
  const question = { title: `${label} ${subject}?`, label, content: h("p", {}, warning) };
  return { label, subject, run: async () => (await confirm(question)) && run() };
}

/**
 * Starts a channel, or has it retry, and reports whether it then works.
 * @param {Status} status
 * @param {Channel} channel
 * @param {string} label
 * @returns {Action}
 */
export function start(status, channel, label) {
  const subject = subjectOf(status, channel);
  const run = async () => {
    // The only partner of a pattern may have been stopped by the channel's name or by its own. So
    // the channel is started first, and then the partner too if the agent has anything to note.
    if (hasOtherPartners(status, channel) || (await sendCommand(channel.name, "start"))) {
      await sendCommand(channel.name, "start", { partner: singlePartner(channel) });
    }
    showOutcome({ health: "idle", text: `Waiting to see whether ${subject} connects…` });
    return watch(channel, subject);
  };
  return { label, subject, run };
}

/**
 * Waits until the channel's next attempt has ended, one way or the other.
 * @param {Channel} channel
 * @param {string} subject
 * @returns {Promise<Outcome>}
 */
async function watch({ name, partner }, subject) {
  const deadline = Date.now() + WATCH_MS;
  let healthyLooks = 0;
  for (;;) {
    /** @type {Status} */
    const { channels } = await poll("status");
    const now = channels.find((channel) => channel.name === name && channel.partner === partner);
    // The row of a pattern gives way to the rows of its partners.
    if (!now) return { health: "idle", text: `Started ${subject}.` };
    const { state, reason, next_retry_s, blocker } = now;
    healthyLooks = reason ? 0 : healthyLooks + 1;
    const isTrying = state === "connecting" || (state === "retrying" && next_retry_s === null);
    if (!reason && !blocker && healthyLooks >= STEADY_LOOKS) {
      return success(state === "running" ? `${subject} is running.` : `Started ${subject}.`);
    }
    if (reason && !isTrying) {
      const health = state === "inactive" || state === "paused" ? "slow" : "down";
      return { health, text: [`${subject} is still not moving messages.`, reason] };
    }
    if (Date.now() > deadline) {
      const text = `${subject} is still trying. Its page will show how that ends.`;
      return { health: "slow", text };
    }
    await new Promise((resolve) => setTimeout(resolve, WATCH_STEP_MS));
  }
}

/**
 * @param {Status} status
 * @param {Channel} channel
 */
export function stop(status, channel) {
  const subject = subjectOf(status, channel);
  // A pattern may have only one partner so far. The button then names just the channel, so it stops
  // the channel for all partners.
  const partner = hasOtherPartners(status, channel) ? singlePartner(channel) : undefined;
  return withWarning("Stop", subject, STOP_WARNING, async () =>
    success((await sendCommand(channel.name, "stop", { partner })) || `Stopped ${subject}.`),
  );
}

/**
 * @param {Channel} channel
 * @returns {Action}
 */
export function startForAll({ name }) {
  const text = `${name} is no longer stopped. Each partner's row shows whether it connects.`;
  const run = async () => ({ health: "idle", text: (await sendCommand(name, "start")) || text });
  return { label: "Start for all partners", subject: `of ${name}`, run };
}

/** @param {Channel} channel */
export function stopForAll({ name }) {
  return withWarning("Stop for all partners", `of ${name}`, STOP_WARNING, async () =>
    success((await sendCommand(name, "stop")) || `Stopped ${name} for all partners.`),
  );
}

/**
 * @param {Status} status
 * @param {Channel} channel
 * @returns {Action}
 */
export function ping(status, channel) {
  const partner = singlePartner(channel);
  const run = async () => success(await sendCommand(channel.name, "ping", { partner }));
  return { label: "Ping", subject: subjectOf(status, channel), run };
}

/**
 * @param {Status} status
 * @param {Channel} channel
 */
export function skip(status, channel) {
  const warning =
    "The message that holds up the channel becomes a dead letter, and later messages overtake it. " +
    "You can replay it from the dead letters.";
  return withWarning("Skip the message", `on ${subjectOf(status, channel)}`, warning, async () =>
    success(await sendCommand(channel.name, "skip", { partner: singlePartner(channel) })),
  );
}

/**
 * Returns the two ways to resolve messages in doubt.
 * @param {string} name The channel, or a transmission queue that has no channel any more.
 * @param {string | undefined} partner
 * @param {number} inDoubt
 */
export function resolve(name, partner, inDoubt) {
  return Object.entries(RESOLUTIONS).map(([resolution, { label, risk }]) => {
    const warning =
      `${count(inDoubt, "message")} may or may not have reached the partner. ${risk} ` +
      "A channel that can reach the partner's store again finds out by itself, with no risk.";
    return withWarning(`${label} in doubt`, `on ${name}`, warning, async () =>
      success(await sendCommand(name, "resolve", { partner, resolution })),
    );
  });
}
