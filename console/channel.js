// The page of one channel, with its state, its exits and the buttons that control it.

import { actionButton, readOnlyNote } from "./actions.js";
import { post } from "./api.js";
import { channelBadge } from "./badges.js";
import { chart } from "./chart.js";
import { definitionList, h, inlineCode, section, table } from "./dom.js";
import { duration, localTime, number, size } from "./format.js";
import { channelKey, findQueue, hasOtherPartners, health, queueLink, reasonText } from "./model.js";

const STOP_WARNING =
  "The channel will move no messages until it is started again. " +
  "Restarting the agent will not start the channel. Messages will wait on their queues.";

/**
 * @param {string} name
 * @param {string} partner
 * @returns {View}
 */
export function channelView(name, partner) {
  return {
    title: name,
    draw(snapshot) {
      const channel = snapshot.status.channels.find(
        (channel) => channel.name === name && channel.partner === partner,
      );
      if (channel) return channelPage(snapshot, channel);
      const text = `This agent has no channel ${name} with the partner ${partner}.`;
      return [h("h1", {}, name), h("p.empty.card", {}, text)];
    },
  };
}

/**
 * @param {Snapshot} snapshot
 * @param {Channel} channel
 */
function channelPage(snapshot, channel) {
  const { status, user } = snapshot;
  const queue = findQueue(status, channel.transmission_queue);
  const reason = reasonText(channel);
  const { transfer } = channel;
  const controls = user.admin ? h("div.buttons", {}, buttons(status, channel)) : readOnlyNote(user);
  const details = definitionList({
    Type: channel.type,
    Partner: channel.partner,
    "In this state since": localTime(channel.since),
    "Transmission queue": queue && h("a", { href: queueLink(status, queue.name) }, queue.name),
    User: channel.user,
    Connections: channel.connections !== null && number(channel.connections),
    Messages: number(channel.messages),
    Bytes: size(channel.bytes),
    "Messages in doubt": queue && number(channel.in_doubt),
    Reconnections: channel.connections === null && number(channel.reconnections),
    Rate: channel.bytes_per_s !== null && `${size(channel.bytes_per_s)}/s`,
    "Rate limit": channel.max_rate !== null && `${size(channel.max_rate)}/s`,
    "Round trip": channel.round_trip_s !== null && duration(channel.round_trip_s),
    "Large message": transfer && `${size(transfer.bytes)} of ${size(transfer.size)}`,
    "Backlog clears in about": channel.backlog_s !== null && duration(channel.backlog_s),
    Schedule: channel.waiting && inlineCode(channel.waiting),
  });
  const charts = [
    chart("Messages moved", snapshot, "moved", channelKey(channel)),
    queue && chart("Messages waiting to be sent", snapshot, "depths", queue.name, queue.depth),
  ];
  return [
    h("div.heading", {}, h("h1", {}, channel.name), channelBadge(channel), controls),
    reason && h(`p.reason.card.${health(channel)}`, {}, inlineCode(reason)),
    h("div.card", {}, details),
    h("div.charts", {}, charts),
    section("Exits", exitTable(channel.exits)),
  ];
}

/** @param {Exit[]} exits */
function exitTable(exits) {
  if (exits.length === 0) return h("p.empty.card", {}, "No exit is loaded for this channel.");
  return table(
    ["Exit", "Kind", "Code", "#Calls", "#Time per call", "#Rejections", "#Failures"],
    exits.map((exit, index) => [
      String(index),
      h("strong", {}, exit.name),
      exit.kind,
      exitSource(exit),
      number(exit.calls),
      exit.calls > 0 ? duration(exit.seconds / exit.calls) : "–",
      number(exit.rejections),
      exit.failures > 0 ? h("span.badge.down", {}, number(exit.failures)) : "0",
    ]),
  );
}

/** @param {Exit} exit */
function exitSource({ path, version, sha256, isolated, confinement, keys }) {
  const notes = path
    ? [
        version && `version ${version}`,
        `SHA-256 ${sha256?.slice(0, 12)}`,
        !isolated && "not isolated",
        confinement,
      ]
    : [keys.length > 0 && `keys ${keys.join(", ")}`];
  return h("div", {}, path ?? "built in", h("div.note", {}, notes.filter(Boolean).join(" · ")));
}

/**
 * Returns the partner to name in a command. There is none if the status entry represents all
 * clients, or a pattern that no partner has matched yet.
 * @param {Channel} channel
 */
function singlePartner({ type, partner }) {
  return type === "client" || /[*, ]/.test(partner) ? undefined : partner;
}

/**
 * Sends a command, and returns the agent's notes on it, which may be empty.
 * @param {Channel} channel
 * @param {string} action
 * @param {string} [partner] If this is omitted, the command applies to all partners.
 */
async function sendCommand({ name }, action, partner) {
  /** @type {Notes} */
  const { notes } = await post(`channels/${encodeURIComponent(name)}/${action}`, { partner });
  return notes.join("; ");
}

/**
 * @param {Status} status
 * @param {Channel} channel
 */
function buttons(status, channel) {
  const { name } = channel;
  const partner = singlePartner(channel);
  const isShared = hasOtherPartners(status, channel);
  const subject = isShared ? `${name} for ${channel.partner}` : name;
  const isStopped = channel.state === "stopped";
  const areAllStopped = status.channels.every(
    (other) => other.name !== name || other.state === "stopped",
  );

  const start = async () => {
    // The only partner of a pattern may have been stopped by the channel's name or by its own. So
    // the channel is started first, and then the partner too if the agent has anything to note.
    if (!isShared && !(await sendCommand(channel, "start"))) return `Started ${subject}.`;
    return (await sendCommand(channel, "start", partner)) || `Started ${subject}.`;
  };
  const stop = async () => {
    // A pattern may have only one partner so far. The button then names just the channel, so it
    // stops the channel for all partners.
    const notes = await sendCommand(channel, "stop", isShared ? partner : undefined);
    return notes || `Stopped ${subject}.`;
  };
  const startAll = async () =>
    (await sendCommand(channel, "start")) || `Started ${name} for all partners.`;
  const stopAll = async () =>
    (await sendCommand(channel, "stop")) || `Stopped ${name} for all partners.`;
  const ping = () => sendCommand(channel, "ping", partner);
  const warning = () => STOP_WARNING;

  const actions = [];
  if (channel.state === "retrying") actions.push({ label: "Retry now", subject, run: start });
  if (partner) actions.push({ label: "Ping", subject, run: ping });
  if (isShared && isStopped) {
    actions.push({ label: "Start for all partners", subject: `of ${name}`, run: startAll });
  }
  if (isShared && !areAllStopped) {
    actions.push({ label: "Stop for all partners", subject: `of ${name}`, warning, run: stopAll });
  }
  if (isStopped) actions.push({ label: "Start", slot: "switch", subject, run: start });
  else actions.push({ label: "Stop", slot: "switch", subject, warning, run: stop });
  return actions.map(actionButton);
}
