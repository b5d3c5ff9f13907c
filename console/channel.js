// The page of one channel, with its state, its exits and the buttons that control it.

import { actionButton, readOnlyNote } from "./actions.js";
import { channelBadge } from "./badges.js";
import * as commands from "./channel-commands.js";
import { chart } from "./chart.js";
import { definitionList, h, inlineCode, section, table } from "./dom.js";
import { duration, localTime, number, size } from "./format.js";
import { channelAlert, channelKey, findQueue, hasOtherPartners, queueLink } from "./model.js";
import { alertCard } from "./remedies.js";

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
  const problem = { ...channelAlert(status, channel), title: undefined };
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
    (channel.reason || channel.blocker) && alertCard(snapshot, problem),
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
 * @param {Status} status
 * @param {Channel} channel
 */
function buttons(status, channel) {
  const isShared = hasOtherPartners(status, channel);
  const isStopped = channel.state === "stopped";
  const areAllStopped = status.channels.every(
    (other) => other.name !== channel.name || other.state === "stopped",
  );
  const actions = [];
  if (commands.singlePartner(channel)) actions.push(commands.ping(status, channel));
  if (isShared && isStopped) actions.push(commands.startForAll(channel));
  if (isShared && !areAllStopped) actions.push(commands.stopForAll(channel));
  const toggle = isStopped
    ? commands.start(status, channel, "Start")
    : commands.stop(status, channel);
  return [...actions, { ...toggle, slot: "switch" }].map(actionButton);
}
