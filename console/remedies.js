// Draws a problem, with the buttons that can clear it beside its reason.

import { actionButton } from "./actions.js";
import { post, queuePath } from "./api.js";
import * as commands from "./channel-commands.js";
import { h, inlineCode } from "./dom.js";
import { findQueue, isFull } from "./model.js";
import { repairButtons } from "./repair.js";

/**
 * @param {Snapshot} snapshot
 * @param {import("./model.js").Alert} alert
 */
export function alertCard({ status, user }, alert) {
  const { key, health, title, text, link } = alert;
  const buttons = user.admin ? remedies(status, alert) : [];
  const isHeldByPartner = alert.channel?.state === "paused" && !alert.channel.blocker;
  const elsewhere = `If ${alert.channel?.partner} is holding the channel, use its console to clear that.`;
  return h(
    `div.problem.reason.card.${health}`,
    { "data-key": key },
    h(
      "div",
      {},
      title && h(link ? "a" : "strong", { href: link }, title),
      text && h("p", {}, inlineCode(text)),
      isHeldByPartner && h("p.note", {}, elsewhere),
    ),
    buttons.length > 0 && h("div.buttons", {}, buttons),
  );
}

/**
 * @param {Status} status
 * @param {import("./model.js").Alert} alert
 */
function remedies(status, { channel, queue, stranded }) {
  if (channel) return channelRemedies(status, channel);
  if (queue) return queueRemedies(status, queue);
  if (!stranded) return [];
  return commands.resolve(stranded.queue, undefined, stranded.in_doubt).map(actionButton);
}

/**
 * @param {Status} status
 * @param {Channel} channel
 */
function channelRemedies(status, channel) {
  const { name, state, blocker, in_doubt } = channel;
  const actions = [];
  if (blocker) actions.push(commands.skip(status, channel));
  if (state === "retrying") actions.push(commands.start(status, channel, "Retry now"));
  // A channel that is not stopped resolves its messages in doubt by itself.
  if (state === "stopped" && in_doubt > 0) {
    actions.push(...commands.resolve(name, commands.singlePartner(channel), in_doubt));
  }
  const queues = (blocker?.queues ?? []).flatMap((queue) => findQueue(status, queue) ?? []);
  return [...queues.flatMap((queue) => queueRemedies(status, queue)), ...actions.map(actionButton)];
}

/**
 * @param {Status} status
 * @param {Queue} queue
 */
function queueRemedies(status, queue) {
  const { name } = queue;
  const target = { queue: name, subject: `messages of ${name}`, selection: {}, scope: "all" };
  return [
    ...(queue.put_inhibited ? [allowButton(name, "put")] : []),
    ...(queue.get_inhibited ? [allowButton(name, "get")] : []),
    ...(isFull(queue) ? repairButtons(status, target) : []),
  ];
}

/**
 * @param {string} queue
 * @param {"put" | "get"} operation
 */
function allowButton(queue, operation) {
  const run = async () => {
    await post(`${queuePath(queue)}/allow`, { operation });
    return { health: "well", text: `Queue ${queue} allows ${operation}s again.` };
  };
  return actionButton({ label: `Allow ${operation}s`, subject: `on ${queue}`, run });
}
