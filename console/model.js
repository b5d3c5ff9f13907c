// Fetches the agent's state, and derives what the pages say about it.

import { poll } from "./api.js";
import { count, duration } from "./format.js";
import { link } from "./location.js";

const HOUR_MS = 3600 * 1000;

/**
 * How bad each health is.
 * @type {Record<string, number>}
 */
export const SEVERITY = { well: 0, idle: 0, slow: 1, down: 2 };

/**
 * A hub has thousands of queues and channels, so each status is indexed once.
 * @type {WeakMap<Status, { queues: Map<string | null, Queue>, sharedNames: Set<string> }>}
 */
const indexes = new WeakMap();

/** @param {Status} status */
function indexOf(status) {
  let index = indexes.get(status);
  if (!index) {
    const seen = new Set();
    const repeated = status.channels.filter(({ name }) => seen.has(name) || !seen.add(name));
    index = {
      queues: new Map(status.queues.map((queue) => [queue.name, queue])),
      sharedNames: new Set(repeated.map(({ name }) => name)),
    };
    indexes.set(status, index);
  }
  return index;
}

/**
 * Fetches a snapshot. It requests only the samples that `previous` does not have.
 * @param {Snapshot | undefined} previous
 * @returns {Promise<Snapshot>}
 */
export async function fetchSnapshot(previous) {
  // This request is sent before the others, so that a session that has ended is refused once.
  const user = await poll("user");
  const known = previous?.samples ?? [];
  /** @type {[Status, Routes, Samples]} */
  const [status, { routes }, history] = await Promise.all([
    poll("status"),
    poll("routes"),
    poll("history", { after: known.at(-1)?.time }),
  ]);
  const all = [...known, ...history.samples];
  const samples = all.filter((sample) => sample.time > all[all.length - 1].time - HOUR_MS);
  return { status, user, routes, samples, interval: history.interval_s * 1000 };
}

/**
 * Returns a value of a sample, or undefined if it is unknown. A sample omits zeros. An
 * incomplete sample also omits its smallest values.
 * @param {Sample | undefined} sample
 * @param {Series} series
 * @param {string} key
 */
export function sampleValue(sample, series, key) {
  if (sample && Object.hasOwn(sample[series], key)) return sample[series][key];
  return sample?.complete ? 0 : undefined;
}

/**
 * @param {Snapshot} snapshot
 * @param {Series} series
 * @param {string} key
 */
export function latestValue({ status, samples }, series, key) {
  // No samples are taken while the store is closed, so the last one would be out of date.
  return status.store_open ? sampleValue(samples.at(-1), series, key) : undefined;
}

/**
 * Returns the channel's key in a sample.
 * @param {Channel} channel
 */
export const channelKey = (channel) => `${channel.name} ${channel.partner}`;

/** @param {Channel} channel */
export const channelLink = ({ name, partner }) => link(["channel", name, partner]);

/**
 * @param {Status} status
 * @param {string} name
 */
export const queueLink = (status, name) =>
  link(name === status.dead_letter_queue ? ["dead-letters"] : ["queue", name]);

/**
 * @param {Status} status
 * @param {string | null} name
 */
export const findQueue = (status, name) => indexOf(status).queues.get(name);

/**
 * Returns text that changes whenever a message enters or leaves the queue.
 * @param {Queue} queue
 */
export const queueVersion = ({ depth, arrivals, departures }) =>
  `${depth} ${arrivals} ${departures}`;

/** @param {Queue} queue */
export const isFull = ({ depth, max_depth }) => max_depth !== null && depth >= max_depth;

/** @param {Queue} queue */
export const holdsMessages = (queue) => !["remote", "alias", "topic"].includes(queue.type);

/**
 * Returns whether other partners have a channel of the same name.
 * @param {Status} status
 * @param {Channel} channel
 */
export const hasOtherPartners = (status, channel) => indexOf(status).sharedNames.has(channel.name);

/**
 * Returns the CSS class for a channel's health. A channel is healthy if it has no `reason`.
 * @param {Channel} channel
 */
export function health({ state, reason }) {
  if (!reason) return state === "running" ? "well" : "idle";
  return ["retrying", "stopped"].includes(state) ? "down" : "slow";
}

/** @param {Channel} channel */
export function stateLabel(channel) {
  if (health(channel) !== "idle") return channel.state;
  return channel.waiting ? "waiting" : "idle";
}

/**
 * Says why a channel moves no messages, and when it will try again.
 * @param {Channel} channel
 */
export function reasonText({ reason, next_retry_s }) {
  if (!reason || next_retry_s === null) return reason;
  return `${reason} (next retry in ${duration(Math.max(1, Math.ceil(next_retry_s)))})`;
}

/**
 * Lists what blocks puts or gets on a queue.
 * @param {Queue} queue
 */
export function queueBlockers(queue) {
  const blockers = [];
  if (isFull(queue)) blockers.push("full");
  if (queue.put_inhibited) blockers.push("puts inhibited");
  if (queue.get_inhibited) blockers.push("gets inhibited");
  return blockers;
}

/**
 * @typedef {object} Alert
 * @property {string} key
 * @property {string} health
 * @property {string} [title]
 * @property {string | null} [text]
 * @property {string} [link]
 * @property {Channel} [channel] This and the next two say what a remedy would apply to.
 * @property {Queue} [queue]
 * @property {StrandedQueue} [stranded]
 */

/**
 * @param {Status} status
 * @param {Channel} channel
 * @returns {Alert}
 */
export function channelAlert(status, channel) {
  const partner = hasOtherPartners(status, channel) ? ` for partner ${channel.partner}` : "";
  // Between two failures on the same message, the channel is connected and has no `reason`.
  const recurring = "An exit failed on the message that the channel is now trying again.";
  return {
    key: channelKey(channel),
    health: channel.reason ? health(channel) : "slow",
    title: `Channel ${channel.name} is ${channel.state}${partner}`,
    text: reasonText(channel) ?? recurring,
    link: channelLink(channel),
    channel,
  };
}

/**
 * @param {Status} status
 * @param {Queue} queue
 * @returns {Alert}
 */
export function queueAlert(status, queue) {
  return {
    key: queue.name,
    health: "slow",
    title: `Queue ${queue.name}: ${queueBlockers(queue).join(", ")}`,
    text: holdsMessages(queue) ? `The queue has ${count(queue.depth, "message")}.` : null,
    link: queueLink(status, queue.name),
    queue,
  };
}

/**
 * Lists everything that needs an operator's attention, the worst first.
 * @param {Status} status
 * @returns {Alert[]}
 */
export function alerts(status) {
  const warnings = status.warnings.map((text, index) => ({
    key: `warning: ${index}`,
    health: status.store_open ? "slow" : "down",
    title: status.store_open ? "Warning" : "The store is not open",
    text,
    stranded: status.stranded.find(({ queue }) => text.startsWith(`transmission queue ${queue} `)),
  }));
  const channels = status.channels
    .filter((channel) => channel.reason || channel.blocker)
    .map((channel) => channelAlert(status, channel));
  const listeners = status.listeners
    .filter((listener) => listener.reason)
    .map((listener) => ({
      key: `listener: ${listener.protocol}`,
      health: "slow",
      title: `The ${listener.protocol.toUpperCase()} listener is refusing connections`,
      text: listener.reason,
    }));
  const queues = status.queues
    .filter((queue) => queueBlockers(queue).length > 0)
    .map((queue) => queueAlert(status, queue));
  const all = [...warnings, ...channels, ...listeners, ...queues];
  return all.sort((a, b) => SEVERITY[b.health] - SEVERITY[a.health]);
}
