// A hub's partners: a table with one row for each, and the page of one partner.

import { chips, h, inlineCode, section } from "./dom.js";
import { age, number, rate } from "./format.js";
import { link, linkHere, param } from "./location.js";
import {
  SEVERITY,
  channelAlert,
  channelKey,
  findQueue,
  health,
  latestValue,
  stateLabel,
} from "./model.js";
import { pagedTable } from "./paged-table.js";
import { alertCard } from "./remedies.js";
import { routeDiagram } from "./routes.js";

/**
 * @typedef {object} Partner
 * @property {string} name
 * @property {Channel[]} channels
 * @property {Channel} worst The channel that is in the worst state.
 * @property {number} severity
 * @property {number} waiting
 * @property {number} oldest The age of the oldest waiting message in seconds, or -1 if none waits.
 * @property {number | undefined} rate
 */

/** @type {Record<string, { label: string, admits: (partner: Partner) => boolean }>} */
const FILTERS = {
  all: { label: "All", admits: () => true },
  problems: { label: "With problems", admits: ({ severity }) => severity > 0 },
  waiting: { label: "With messages waiting", admits: ({ waiting }) => waiting > 0 },
  healthy: { label: "Healthy", admits: ({ severity }) => severity === 0 },
};

/** @param {Channel} channel */
export const isClientChannel = (channel) => channel.connections !== null;

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * @param {Snapshot} snapshot
 * @returns {Partner[]}
 */
export function listPartners(snapshot) {
  const { status } = snapshot;
  /** @type {Map<string, Channel[]>} */
  const byName = new Map();
  for (const channel of status.channels.filter((channel) => !isClientChannel(channel))) {
    byName.set(channel.partner, [...(byName.get(channel.partner) ?? []), channel]);
  }
  /** @param {Channel} channel */
  const rank = (channel) => 2 * SEVERITY[health(channel)] + Number(channel.state === "running");
  return [...byName].map(([name, channels]) => {
    const [worst] = channels.toSorted((a, b) => rank(b) - rank(a));
    const queues = channels.flatMap(
      (channel) => findQueue(status, channel.transmission_queue) ?? [],
    );
    const rates = channels.flatMap(
      (channel) => latestValue(snapshot, "moved", channelKey(channel)) ?? [],
    );
    return {
      name,
      channels,
      worst,
      severity: SEVERITY[health(worst)],
      waiting: sum(queues.map((queue) => queue.depth)),
      oldest: Math.max(-1, ...queues.map((queue) => queue.oldest_age_s ?? -1)),
      rate: rates.length > 0 ? sum(rates) : undefined,
    };
  });
}

/**
 * @param {Partner[]} partners
 * @param {(...names: string[]) => boolean} matchesSearch
 */
export function partnerSection(partners, matchesSearch) {
  const found = partners.filter(({ name, channels }) =>
    matchesSearch(name, ...channels.map((channel) => channel.name)),
  );
  const current = Object.keys(FILTERS).find((key) => key === param("show")) ?? "all";
  const filters = Object.entries(FILTERS).map(([key, { label, admits }]) => ({
    label,
    count: number(found.filter(admits).length),
    href: linkHere({ show: key === "all" ? undefined : key, "partners.page": undefined }),
    isCurrent: key === current,
  }));
  const shown = found.filter(FILTERS[current].admits);
  return section(
    "Partners",
    totals(partners),
    chips("Filter the partners", filters),
    shown.length > 0 ? partnerTable(shown) : h("p.empty.card", {}, "No partner matches."),
  );
}

/**
 * Sums up all the partners, whichever of them are shown.
 * @param {Partner[]} partners
 */
function totals(partners) {
  const troubled = partners.filter(FILTERS.problems.admits).length;
  const oldest = partners.reduce((a, b) => (b.oldest > a.oldest ? b : a));
  /** @type {[string, string, Child][]} */
  const figures = [
    ["Partners", number(partners.length), ""],
    ["With problems", number(troubled), ""],
    ["Messages waiting", number(sum(partners.map((partner) => partner.waiting))), ""],
    ["Oldest message", age(oldest.oldest), oldest.oldest >= 0 && ["for ", partnerLink(oldest)]],
  ];
  const tiles = figures.map(([label, value, note]) =>
    h(
      "div.card",
      { "data-key": label },
      h("dt", {}, label),
      h("dd", {}, h("strong", {}, value), " ", note),
    ),
  );
  return h("dl.totals", {}, tiles);
}

/** @param {Partner} partner */
const partnerLink = ({ name }) => h("a", { href: link(["partner", name]) }, name);

/** @param {Partner[]} partners */
function partnerTable(partners) {
  /** @param {Partner} partner */
  const problem = ({ worst }) =>
    worst.reason && h("div.brief.note", { title: worst.reason }, inlineCode(worst.reason));
  return pagedTable({
    id: "partners",
    items: partners,
    key: (partner) => partner.name,
    urgency: [(partner) => partner.severity, (partner) => partner.oldest],
    columns: [
      { heading: "Partner", draw: partnerLink, sortBy: (partner) => partner.name },
      {
        heading: "State",
        draw: ({ worst }) => h(`span.badge.${health(worst)}`, {}, stateLabel(worst)),
        sortBy: (partner) => partner.severity,
      },
      { heading: "#Waiting", draw: (it) => number(it.waiting), sortBy: (it) => it.waiting },
      { heading: "#Oldest", draw: (it) => age(it.oldest), sortBy: (it) => it.oldest },
      { heading: "#Rate", draw: (it) => rate(it.rate), sortBy: (it) => it.rate ?? 0 },
      { heading: "Problem", draw: problem },
    ],
  });
}

/**
 * @param {string} name
 * @returns {View}
 */
export function partnerView(name) {
  return {
    title: name,
    draw(snapshot) {
      const { status } = snapshot;
      const channels = status.channels.filter((channel) => channel.partner === name);
      if (channels.length === 0) {
        return [h("h1", {}, name), h("p.empty.card", {}, "This agent has no such partner.")];
      }
      const problems = channels
        .filter((channel) => channel.reason || channel.blocker)
        .map((channel) => alertCard(snapshot, channelAlert(status, channel)));
      return [
        h("div.heading", {}, h("h1", {}, name), h("span.note", {}, "partner")),
        problems.length > 0 && section("Needs attention", problems),
        section("Routes", routeDiagram(snapshot, channels)),
      ];
    },
  };
}
