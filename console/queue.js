// One queue, or the dead letters: its figures, and the messages on it.

import { button, onlyLooks } from "./actions.js";
import { post } from "./api.js";
import { chart } from "./chart.js";
import { facts, h, section } from "./dom.js";
import { Browser } from "./messages.js";
import { hindrances, holdsMessages, queueLink, queueNamed } from "./model.js";
import { count, duration, number } from "./words.js";

/** @param {string} name @returns {View} */
export function queueView(name) {
  const browser = new Browser(`queues/${encodeURIComponent(name)}/messages`);
  return {
    title: name,
    refresh: () => browser.load(),
    draw(picture) {
      const queue = queueNamed(picture.status, name);
      if (!queue) return [h("h1", {}, name), absent(picture.status)];
      const heading = h("div.heading", {}, h("h1", {}, name), hindrances(queue).map((word) => h("span.badge.slow", {}, word)));
      if (!holdsMessages(queue)) return [heading, leads(picture, queue)];
      return [heading, figures(picture, queue), section("Messages", browser.draw(queue, () => []))];
    },
  };
}

/** @returns {View} */
export function deadLettersView() {
  const browser = new Browser("dead-letters");
  return {
    title: "Dead letters",
    refresh: () => browser.load(),
    draw(picture) {
      const { status, user } = picture;
      const queue = queueNamed(status, status.dead_letter_queue);
      const all = user.admin ? Boolean(queue?.depth) && h("div.buttons", {}, replayAll(browser)) : onlyLooks(user);
      return [
        h("div.heading", {}, h("h1", {}, "Dead letters"), h("span.note", {}, `on ${status.dead_letter_queue}`), all),
        queue || status.store_open ? browser.draw(queue, ({ id }) => user.admin && id && remedies(id)) : absent(status),
      ];
    },
  };
}

/** @param {Status} status */
function absent(status) {
  return h("p.empty.card", {}, status.store_open ? "There is no such queue." : "No queue can be shown while the store is not open.");
}

/** @param {Picture} picture @param {Queue} queue */
function leads({ status, routes }, queue) {
  const targets = routes.filter((route) => route.name === queue.name);
  return h("div.card", {}, facts({
    Type: queue.type,
    Destination: targets.map((route) => route.destination).filter(Boolean).join(", "),
    "Its messages wait on": targets.length > 0 && targets.map((route) => h("div", {}, h("a", { href: queueLink(status, route.queue) }, route.queue))),
  }));
}

/** @param {Picture} picture @param {Queue} queue */
function figures(picture, queue) {
  const { name } = queue;
  return [
    h("div.card", {}, facts({
      Type: queue.type,
      Depth: number(queue.depth),
      "Holds at most": queue.max_depth !== null && number(queue.max_depth),
      "Oldest message": queue.oldest_age_s !== null && duration(Math.ceil(queue.oldest_age_s)),
      Readers: number(queue.consumers),
    })),
    h(
      "div.charts",
      {},
      chart("Depth", picture, "depths", name, queue.depth),
      chart("Arriving", picture, "arrivals", name),
    ),
  ];
}

/** @param {string} id */
function remedies(id) {
  /** Copies from a list share an id. @param {string} fate */
  const ifShared = async (fate) => {
    const { done } = await post("dead-letters/discard", { id, dry_run: true });
    return done > 1 ? `${number(done)} dead letters have this id, and all of them are ${fate}.` : "";
  };
  const warning = async () => (await ifShared("deleted for good")) || "It is deleted, and cannot be brought back.";
  return [
    button({ label: "Replay", subject: id, warning: () => ifShared("replayed"), run: () => repair("replay", { id }) }),
    button({ label: "Discard", subject: id, warning, run: () => repair("discard", { id }) }),
  ];
}

/** It goes by what is typed, and shows those first. @param {Browser} browser */
function replayAll(browser) {
  const selector = browser.typed;
  const warning = async () => {
    await browser.browse();
    return "Each goes on to its destination. Any that is refused again stays here.";
  };
  return button({
    label: "Replay all",
    subject: selector ? `dead letters where ${selector}` : "dead letters",
    warning,
    run: () => repair("replay", selector ? { selector } : { all: true }),
  });
}

/** @param {"replay" | "discard"} action @param {Params} selection */
async function repair(action, selection) {
  /** @type {Repaired} */
  const { done, left, missing } = await post(`dead-letters/${action}`, selection);
  const said = `${action === "replay" ? "Replayed" : "Discarded"} ${count(done, "dead letter")}.`;
  const failures = left.map((it) => `${number(it.count)} left (${it.reason}): ${it.detail}`);
  if (missing.length > 0) failures.push("it is no longer there");
  if (failures.length > 0) throw new Error([done > 0 && said, failures.join("; ")].filter(Boolean).join(" "));
  return said;
}
