// The buttons that replay, move and discard messages. Each shows how many it would affect first.

import { actionButton, confirm } from "./actions.js";
import { post, queuePath } from "./api.js";
import { h, inlineCode } from "./dom.js";
import { count, number } from "./format.js";

/**
 * Some messages of one queue.
 * @typedef {object} Target
 * @property {string} queue
 * @property {string} subject Describes the messages, as in "the selected dead letters".
 * @property {Params} selection The parameters that choose them. With none, all are chosen.
 * @property {string} [scope] A word to add to each button's label, such as "all".
 */

/**
 * @typedef {object} Repair
 * @property {string} verb
 * @property {string} [suffix] What follows the verb and the scope in the button's label.
 * @property {string} pastTense
 * @property {"move" | "clear"} request
 * @property {string} effect
 * @property {boolean} [asksWhere]
 */

const DELETION = "They will be permanently deleted. This cannot be undone.";

/** @type {Repair[]} */
const DEAD_LETTER_REPAIRS = [
  {
    verb: "Replay",
    pastTense: "replayed",
    request: "move",
    effect: "Each goes to its own destination. Any that is refused again stays a dead letter.",
  },
  {
    verb: "Replay",
    suffix: "elsewhere",
    pastTense: "replayed",
    request: "move",
    asksWhere: true,
    effect: "They go to the queue that you name, in place of their own destination.",
  },
  { verb: "Discard", pastTense: "discarded", request: "clear", effect: DELETION },
];

/** @type {Repair[]} */
const QUEUE_REPAIRS = [
  {
    verb: "Move",
    pastTense: "moved",
    request: "move",
    asksWhere: true,
    effect: "They keep their ids, their context and their order.",
  },
  { verb: "Clear", pastTense: "deleted", request: "clear", effect: DELETION },
];

/**
 * @param {Status} status
 * @param {Target} target
 */
export function repairButtons(status, target) {
  const isDeadLetterQueue = target.queue === status.dead_letter_queue;
  const noun = isDeadLetterQueue ? "dead letter" : "message";
  return (isDeadLetterQueue ? DEAD_LETTER_REPAIRS : QUEUE_REPAIRS).map((repair) =>
    actionButton({
      label: [repair.verb, target.scope, repair.suffix].filter(Boolean).join(" "),
      subject: target.subject,
      run: () => countAskAndRepair(repair, target, noun),
    }),
  );
}

/**
 * @param {Repair} repair
 * @param {Target} target
 * @param {string} noun
 * @returns {Promise<Outcome | undefined>}
 */
async function countAskAndRepair(repair, { queue, subject, selection }, noun) {
  const selectsAll = Object.values(selection).every((value) => value === undefined);
  const params = selectsAll ? { all: true } : selection;
  /**
   * @param {string} request
   * @param {Params} more
   * @returns {Promise<Repaired>}
   */
  const send = (request, more) => post(`${queuePath(queue)}/${request}`, { ...params, ...more });

  // A move cannot be tried before its destination is known, but a deletion counts the same messages.
  const trial = await send(repair.asksWhere ? "clear" : repair.request, { dry_run: true });
  const total = trial.done + leftCount(trial);
  if (total === 0)
    return { health: "idle", text: `No such ${noun} is on queue ${queue} any more.` };
  const answers = await confirm({
    title: `${[repair.verb, count(total, noun), repair.suffix].filter(Boolean).join(" ")}?`,
    label: repair.verb,
    isHarmless: repair.request === "move",
    content: questionContent(repair, trial, `Queue ${queue}: ${subject}.`),
  });
  if (!answers) return undefined;

  // `through` leaves out whatever has arrived since the count.
  const to = answers.get("to")?.toString().trim();
  const force = answers.has("force") || undefined;
  const result = await send(repair.request, { through: trial.through, to, force });
  return describeResult(result, total, repair.pastTense, noun);
}

/** @param {Repaired} result */
const leftCount = ({ left }) => left.reduce((sum, group) => sum + group.count, 0);

/**
 * @param {Repair} repair
 * @param {Repaired} trial
 * @param {string} description
 */
function questionContent({ effect, asksWhere, pastTense }, { left }, description) {
  const obstacles = left.map(({ count: size, reason, detail }) =>
    h(
      "p.reason.slow",
      {},
      inlineCode(`${number(size)} cannot be ${pastTense} now (${reason}): ${detail}`),
    ),
  );
  const destination = h("input", {
    name: "to",
    required: true,
    autofocus: true,
    autocapitalize: "none",
    spellcheck: "false",
    placeholder: "QUEUE or QUEUE@AGENT",
  });
  const force = h("input", { name: "force", type: "checkbox" });
  const mayForce = left.some(({ detail }) => detail.includes("`--force`"));
  return [
    h("p.note", {}, description),
    h("p", {}, effect),
    obstacles,
    asksWhere && h("label.field", {}, "Destination", destination),
    mayForce && h("label.choice", {}, force, "Force: skip the exits and the checks of a replay"),
  ];
}

/**
 * @param {Repaired} result
 * @param {number} total How many messages the user has agreed to.
 * @param {string} pastTense
 * @param {string} noun
 * @returns {Outcome}
 */
function describeResult(result, total, pastTense, noun) {
  const { done, left } = result;
  const verb = pastTense[0].toUpperCase() + pastTense.slice(1);
  if (done >= total) return { health: "well", text: `${verb} ${count(done, noun)}.` };
  const gone = total - done - leftCount(result);
  const text = [
    `${verb} ${number(done)} of ${count(total, noun)}.`,
    ...left.map((group) => `${number(group.count)} stayed (${group.reason}): ${group.detail}`),
    ...(gone > 0 ? [`${number(gone)} had left the queue in the meantime.`] : []),
  ];
  return { health: done === 0 && left.length > 0 ? "down" : "slow", text };
}
