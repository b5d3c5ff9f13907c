// The page that shows what has happened to a message on each agent, and where it is now.

import { get } from "./api.js";
import { chips, h, inlineCode } from "./dom.js";
import { count, duration, number, preciseTime, sentence } from "./format.js";
import { Loader } from "./loader.js";
import { link, linkHere, param } from "./location.js";
import { findQueue, queueLink } from "./model.js";

/** Further copies are shown on request. */
const MAX_JOURNEYS = 20;

/** @type {Record<MessageState, [label: string, health: string]>} */
const STATES = {
  waiting: ["waiting", "idle"],
  leased: ["with a consumer", "idle"],
  in_doubt: ["in doubt", "slow"],
  dead_letter: ["dead letter", "slow"],
  delivered: ["delivered", "well"],
  expired: ["expired", "slow"],
  discarded: ["discarded", "slow"],
  gone: ["gone", "slow"],
  unreachable: ["agent unreachable", "down"],
  not_permitted: ["not permitted", "idle"],
  too_old: ["before the history", "idle"],
  no_history: ["no history", "idle"],
  no_record: ["no record", "slow"],
};

/** @type {Record<EventKind, [label: string, queuePreposition: string]>} */
const EVENTS = {
  put: ["Put", "on"],
  sent: ["Sent", ""],
  arrived: ["Arrived", "on"],
  got: ["Got", "from"],
  expired: ["Expired", "on"],
  dead_letter: ["Became a dead letter", "on"],
  moved: ["Moved", "to"],
  discarded: ["Discarded", "from"],
};

/** @returns {View} */
export function traceView() {
  /** @type {Loader<Trace>} */
  const loader = new Loader();
  const wanted = () => param("id") ?? param("correlation_id") ?? "";

  /** @param {AbortSignal} signal */
  const load = async (signal) => {
    // One field takes both kinds of id.
    /** @type {Trace | undefined} */
    const byId = param("id") ? await get("trace", { id: wanted() }, signal) : undefined;
    return byId?.journeys.length ? byId : get("trace", { correlation_id: wanted() }, signal);
  };
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const id = String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("id")).trim();
    if (id === wanted()) dispatchEvent(new Event("acted"));
    else location.hash = link(["trace"], { id });
  };
  return {
    title: "Trace",
    refresh() {
      // A trace asks other agents, so it is repeated only when the user asks.
      if (wanted()) loader.update(JSON.stringify([param("id"), wanted()]), "", load);
    },
    stop: () => loader.stop(),
    draw({ status }) {
      const input = h("input", {
        name: "id",
        value: wanted(),
        required: true,
        "aria-label": "Id to trace",
        placeholder: "A message id, a correlation id or a file transfer's id",
        autocapitalize: "none",
        spellcheck: "false",
      });
      const result = () => {
        if (!wanted()) return h("p.empty.card", {}, "Enter an id to see where its message went.");
        if (loader.isLoading)
          return h("p.empty.card", { "aria-busy": "true" }, "Asking the agents…");
        return loader.drawError() || (loader.value && drawTrace(status, loader.value));
      };
      const form = h("form.find", { onsubmit }, input, h("button.primary", {}, "Trace"));
      return [h("h1", {}, "Trace a message"), form, result()];
    },
  };
}

/**
 * @param {Status} status
 * @param {Trace} trace
 */
function drawTrace(status, { journeys, notes }) {
  const remarks = notes.map((note) => h("p.note", {}, inlineCode(sentence(note))));
  if (journeys.length === 0) {
    return h("div.empty.card", {}, h("p", {}, "Nothing is known of this id."), remarks);
  }
  const states = [...new Set(journeys.map((journey) => journey.now.state))];
  const current = states.find((state) => state === param("state"));
  /** @param {MessageState | undefined} state */
  const inState = (state) => journeys.filter(({ now }) => !state || now.state === state);
  const filters = [undefined, ...states].map((state) => ({
    label: state ? STATES[state][0] : "All copies",
    count: number(inState(state).length),
    href: linkHere({ state }),
    isCurrent: state === current,
  }));
  const matching = inState(current);
  const shown = param("copies") === "all" ? matching : matching.slice(0, MAX_JOURNEYS);
  const more = h("a", { href: linkHere({ copies: "all" }) }, `Show all ${number(matching.length)}`);
  return [
    journeys.length > 1 && chips("Filter the copies", filters),
    shown.map((journey, index) => journeyCard(status, journey, index)),
    shown.length < matching.length && more,
    remarks,
  ];
}

/**
 * @param {Status} status
 * @param {Journey} journey
 * @param {number} index
 */
function journeyCard(status, { id, file_parts, before, events, now }, index) {
  const [label, health] = STATES[now.state];
  const title = file_parts === null ? "Message" : "File transfer";
  const parts =
    file_parts !== null && h("span.note", {}, `the latest of ${count(file_parts, "part")}`);
  const last = events.at(-1);
  const isHere =
    now.manager === status.name &&
    ["waiting", "leased", "in_doubt", "dead_letter"].includes(now.state);
  const queue = isHere && file_parts === null && findQueue(status, last?.queue ?? null);
  const show =
    queue && id && `${queueLink(status, queue.name)}?${new URLSearchParams({ search: id })}`;
  return h(
    "article.journey.card",
    { "data-key": String(index) },
    h(
      "div.heading",
      {},
      h("h2", {}, title, " ", id && h("code", {}, id)),
      parts,
      h(`span.badge.${health}`, {}, label),
    ),
    h(
      "ol.timeline",
      {},
      before && placeItem("Earlier", before),
      events.map((event, step) => eventItem(event, events[step - 1])),
      placeItem("Now", now, show && h("a", { href: show }, "Show it")),
    ),
  );
}

/**
 * @param {string} label
 * @param {Whereabouts} place
 * @param {Child} [extra]
 */
function placeItem(label, { state, manager, detail }, extra) {
  const text = h("div.what", {}, h("strong", {}, inlineCode(sentence(detail))), " ", extra);
  return h(
    `li.place.${STATES[state][1]}`,
    {},
    h("div.when", {}, label),
    h("div.where", {}, manager),
    text,
  );
}

/**
 * @param {TraceEvent} event
 * @param {TraceEvent | undefined} previous
 */
function eventItem(
  { time, manager, event, queue, channel, partner, destination, user, reason },
  previous,
) {
  const [label, preposition] = EVENTS[event];
  const details = [
    queue && preposition && `${preposition} queue ${queue}`,
    partner && `${event === "sent" ? "to" : "from"} ${partner}`,
    channel && `${partner ? "over" : "by"} channel ${channel}`,
    destination && `for ${destination}`,
    user && `by ${user}`,
  ];
  // Each agent has its own clock, so a step across a channel may seem to take no time.
  const elapsed = previous && Math.max(0, Date.parse(time) - Date.parse(previous.time));
  const after = elapsed !== undefined && `+${elapsed === 0 ? "0 ms" : duration(elapsed / 1000)}`;
  const isTrouble = ["dead_letter", "expired", "discarded"].includes(event);
  return h(
    `li.event.${isTrouble ? "slow" : "well"}`,
    {},
    h(
      "div.when",
      {},
      h("time", { datetime: time }, preciseTime(time)),
      " ",
      h("span.elapsed", {}, after),
    ),
    h("div.where", {}, manager),
    h(
      "div.what",
      {},
      h("strong", {}, label),
      ` ${details.filter(Boolean).join(" ")} `,
      reason && h(`span.badge.${isTrouble ? "slow" : "idle"}`, {}, reason),
    ),
  );
}
