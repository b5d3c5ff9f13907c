// One channel: its state, its exits, and what can be done to it.

import { button, onlyLooks } from "./actions.js";
import { post } from "./api.js";
import { chart } from "./chart.js";
import { facts, h, prose, section, table } from "./dom.js";
import { health, isShared, keyOf, queueLink, queueNamed, stateWord, why } from "./model.js";
import { clock, duration, number, size } from "./words.js";

const STOP = "No messages move until it is started again, even after a restart. They wait on their queues.";

/** @param {Channel} channel */
export const badge = (channel) => h(`span.badge.${health(channel)}`, {}, stateWord(channel));

/** @param {string} name @param {string} partner @returns {View} */
export function channelView(name, partner) {
  return {
    title: name,
    draw(picture) {
      const channel = picture.status.channels.find((it) => it.name === name && it.partner === partner);
      return channel ? page(picture, channel) : [h("h1", {}, name), h("p.empty.card", {}, `There is no such channel for ${partner}.`)];
    },
  };
}

/** @param {Picture} picture @param {Channel} channel */
function page(picture, channel) {
  const { status, user } = picture;
  const [queue, key, reason] = [queueNamed(status, channel.transmission_queue), keyOf(channel), why(channel)];
  return [
    h("div.heading", {}, h("h1", {}, channel.name), badge(channel), user.admin ? h("div.buttons", {}, buttons(status, channel)) : onlyLooks(user)),
    reason && h(`p.reason.card.${health(channel)}`, {}, prose(reason)),
    h("div.card", {}, facts({
      Type: channel.type,
      Partner: channel.partner,
      "In this state since": clock(channel.since),
      "Transmission queue": queue && h("a", { href: queueLink(status, queue.name) }, queue.name),
      User: channel.user,
      Connections: channel.connections !== null && number(channel.connections),
      Messages: number(channel.messages),
      Bytes: size(channel.bytes),
      "In doubt": queue && number(channel.in_doubt),
      Reconnections: channel.connections === null && number(channel.reconnections),
    })),
    h(
      "div.charts",
      {},
      chart("Messages moved", picture, "moved", key),
      queue && chart("Waiting to be sent", picture, "depths", queue.name, queue.depth),
    ),
    section("Exits", channel.exits.length > 0 ? exits(channel.exits) : h("p.empty.card", {}, "No exit is loaded for this channel.")),
  ];
}

/** @param {Exit[]} all */
function exits(all) {
  /** @param {Exit} exit */
  const source = ({ path, version, sha256, isolated, keys }) => {
    const notes = path
      ? [version && `version ${version}`, `SHA-256 ${sha256?.slice(0, 12)}`, !isolated && "not isolated"]
      : [keys.length > 0 && `keys ${keys.join(", ")}`];
    return h("div", {}, path ?? "built in", h("div.note", {}, notes.filter(Boolean).join(" · ")));
  };
  return table(
    ["Exit", "Kind", "Code", "#Calls", "#Time per call", "#Rejections", "#Failures"],
    all.map((exit, at) => [
      String(at),
      h("strong", {}, exit.name),
      exit.kind,
      source(exit),
      number(exit.calls),
      exit.calls > 0 ? duration(exit.seconds / exit.calls) : "–",
      number(exit.rejections),
      exit.failures > 0 ? h("span.badge.down", {}, number(exit.failures)) : "0",
    ]),
  );
}

/** Some rows stand for all callers, or for a pattern that none has matched. @param {Channel} channel */
const partnerOf = ({ type, partner }) => (type === "client" || /[*, ]/.test(partner) ? undefined : partner);

/** @param {Channel} channel @param {string} action @param {string} [partner] @returns {Promise<string>} */
async function order({ name }, action, partner) {
  return (await post(`channels/${encodeURIComponent(name)}/${action}`, { partner })).notes.join("; ");
}

/** @param {Status} status @param {Channel} channel */
function buttons(status, channel) {
  const [partner, shared] = [partnerOf(channel), isShared(status, channel)];
  const subject = shared ? `${channel.name} for ${channel.partner}` : channel.name;
  const isStopped = channel.state === "stopped";
  // The only partner of a pattern may have been stopped by its own name, or by the channel's.
  const start = async () => ((shared || (await order(channel, "start"))) && order(channel, "start", partner)) || "";
  const started = async () => (await start()) || `Started ${subject}.`;
  // A pattern may have only one partner so far. The button then names the channel, and stops it for all.
  const stopped = async () => (await order(channel, "stop", shared ? partner : undefined)) || `Stopped ${subject}.`;
  const allStopped = async () => (await order(channel, "stop")) || `Stopped ${channel.name} for all partners.`;
  const hasUnstopped = status.channels.some((it) => it.name === channel.name && it.state !== "stopped");
  const all = async () => (await order(channel, "start")) || `Started ${channel.name} for all partners.`;
  return [
    channel.state === "retrying" && button({ label: "Retry now", subject, run: started }),
    partner && button({ label: "Ping", subject, run: () => order(channel, "ping", partner) }),
    isStopped && shared && button({ label: "Start for all partners", subject: channel.name, run: all }),
    hasUnstopped && shared && button({ label: "Stop for all partners", subject: channel.name, warning: () => STOP, run: allStopped }),
    isStopped
      ? button({ label: "Start", place: "switch", subject, run: started })
      : button({ label: "Stop", place: "switch", subject, warning: () => STOP, run: stopped }),
  ];
}
