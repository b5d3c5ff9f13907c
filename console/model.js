// Reading the agent's state, and what follows from it.

import { get } from "./api.js";
import { count, duration } from "./words.js";

const HOUR_MS = 3600 * 1000;

/** @param {Picture | undefined} last @returns {Promise<Picture>} */
export async function read(last) {
  // Alone, so that a wrong password is tried once.
  const user = await get("user");
  const known = last?.samples ?? [];
  const [status, { routes }, history] = await Promise.all([
    get("status"),
    get("routes"),
    get("history", { after: known.at(-1)?.time }),
  ]);
  /** @type {Sample[]} */
  const all = [...known, ...history.samples];
  const samples = all.filter((sample) => sample.time > all[all.length - 1].time - HOUR_MS);
  return { status, user, routes, samples, interval: history.interval_s * 1000 };
}

/**
 * A sample leaves out zeros, and if it is not complete, also the smallest figures.
 * @param {Sample | undefined} sample @param {Series} series @param {string} key
 */
export function figure(sample, series, key) {
  if (sample && Object.hasOwn(sample[series], key)) return sample[series][key];
  return sample?.complete ? 0 : undefined;
}

/** No sample is taken while the store is not open. @param {Picture} picture @param {Series} series @param {string} key */
export const latest = ({ status, samples }, series, key) => figure(status.store_open ? samples.at(-1) : undefined, series, key);

/** @param {Channel} channel */
export const keyOf = (channel) => `${channel.name} ${channel.partner}`;

/** @param {Channel} channel */
export const channelLink = ({ name, partner }) =>
  `#/channel/${encodeURIComponent(name)}/${encodeURIComponent(partner)}`;

/** @param {Status} status @param {string} name */
export const queueLink = (status, name) =>
  name === status.dead_letter_queue ? "#/dead-letters" : `#/queue/${encodeURIComponent(name)}`;

/** @param {Status} status @param {string | null} name */
export const queueNamed = (status, name) => status.queues.find((queue) => queue.name === name);

/** @param {Queue} queue */
export const holdsMessages = (queue) => !["remote", "alias", "topic"].includes(queue.type);

/** A channel is well exactly when it has no reason. @param {Channel} channel */
export function health({ state, reason }) {
  if (!reason) return state === "running" ? "well" : "idle";
  return ["retrying", "stopped"].includes(state) ? "down" : "slow";
}

/** @param {Channel} channel */
export const stateWord = (channel) => (health(channel) === "idle" ? "idle" : channel.state);

/** @param {Channel} channel */
export function why({ reason, next_retry_s }) {
  const next = next_retry_s === null ? "" : ` (next try in ${duration(Math.max(1, Math.ceil(next_retry_s)))})`;
  return reason && reason + next;
}

/** What holds messages up on a queue. @param {Queue} queue */
export function hindrances(queue) {
  const isFull = queue.max_depth !== null && queue.depth >= queue.max_depth;
  return [isFull && "full", queue.put_inhibited && "puts inhibited", queue.get_inhibited && "gets inhibited"]
    .filter((word) => word !== false);
}

/** @typedef {{ key: string, health: string, title: string, text?: string | null, link?: string }} Trouble */

/** @param {Status} status @returns {Trouble[]} */
export function troubles(status) {
  const channels = status.channels.filter((it) => it.reason).map((it) => ({
    key: keyOf(it),
    health: health(it),
    title: `${it.name} is ${it.state}${isShared(status, it) ? ` for ${it.partner}` : ""}`,
    text: why(it),
    link: channelLink(it),
  }));
  const listeners = status.listeners.filter((it) => it.reason).map((it) => ({
    key: `listener: ${it.protocol}`,
    health: "slow",
    title: `The ${it.protocol.toUpperCase()} listener turns callers away`,
    text: it.reason,
  }));
  const queues = status.queues.filter((it) => hindrances(it).length > 0).map((it) => ({
    key: it.name,
    health: "slow",
    title: `${it.name}: ${hindrances(it).join(", ")}`,
    text: holdsMessages(it) ? `It holds ${count(it.depth, "message")}.` : null,
    link: queueLink(status, it.name),
  }));
  const warnings = status.warnings.map((text, at) => ({
    key: `warning: ${at}`,
    health: status.store_open ? "slow" : "down",
    title: status.store_open ? "Warning" : "The store is not open",
    text,
  }));
  return [...warnings, ...channels, ...listeners, ...queues];
}

/** Whether other partners have a channel of this name. @param {Status} status @param {Channel} channel */
export const isShared = (status, channel) =>
  status.channels.some((other) => other !== channel && other.name === channel.name);
