/**
 * Exits for xmitq in JavaScript. The agent supplies this package, so there is nothing to install.
 *
 * An exit is one module. This is a complete one:
 *
 *     import { Reject } from "xmitq-exit";
 *
 *     export function onMessage(context, message) {
 *       if (!("shop" in message.properties)) throw new Reject("the property shop is missing");
 *       message.properties.seen_by = context.manager;
 *     }
 *
 * Each connection runs the module in a process of its own, so its variables hold the state of one
 * connection. Besides the hooks below, it may export `version`, which the status shows, and
 * `settings`, the list of the keys that it accepts in the configuration.
 *
 * Any hook may be async, and may throw `Close`. Any other error also closes the channel, which then
 * reconnects. What the exit prints goes to the agent's log.
 */

import { Context } from "./context.mjs";
import { Message } from "./message.mjs";
import { Accept, Ask, GiveUp, Retry, Send } from "./answers.mjs";

export { Accept, Ask, Context, GiveUp, Message, Retry, Send };
export { Close, Pause, Refuse, Reject } from "./answers.mjs";
export { Typed } from "./values.mjs";

/** @typedef {import("./values.mjs").Value} Value */
/** @typedef {import("./message.mjs").Headers} Headers */

/**
 * A put that failed at the receiving end.
 * @typedef {object} Failure
 * @property {number} attempts How many puts of this message have failed on this connection.
 * @property {string} reason A stable code, such as "queue_full".
 * @property {string} detail An explanation for people.
 */

/**
 * `onInit` is called first, and also by `xmitq check` and `xmitq reload`. Check the settings here.
 * @typedef {(context: Context) => void | Promise<void>} OnInit
 */

/**
 * `onConnected` is called once the partner's certificate and the binding are known.
 * @typedef {(context: Context) => void | Promise<void>} OnConnected
 */

/**
 * `onEnd` is called last, even if `onInit` failed.
 * @typedef {(context: Context, reason: string) => void | Promise<void>} OnEnd
 */

/**
 * `onSecurity` makes a security exit. It may throw `Refuse`. Turns are numbered from 1, and the end
 * that accepted the connection has the odd turns. `token` is empty in turn 1, and also if the
 * partner has accepted or has no security exit, so an empty token proves nothing.
 * @typedef {Accept | Send | Ask} Turn
 * @typedef {(context: Context, turn: number, token: Buffer) => Turn | Promise<Turn>} OnSecurity
 */

/**
 * `onSend` and `onReceive` make a send and receive exit. Each returns what replaces the segment, or
 * nothing to leave it. `onReceive` must restore the bytes that `onSend` was given.
 * @typedef {Uint8Array | void} Replacement
 * @typedef {(context: Context, segment: Buffer) => Replacement | Promise<Replacement>} OnSegment
 */

/**
 * `onMessage` makes a message exit. It changes the message in place, or throws `Reject` or `Pause`.
 * It may see a message again after a broken connection.
 * @typedef {(context: Context, message: Message) => void | Promise<void>} OnMessage
 */

/**
 * `onRetry` makes a retry exit. It is called for each failed put at the receiving end.
 * @typedef {Retry | GiveUp} NextStep
 * @typedef {(context: Context, message: Message, failure: Failure) => NextStep | Promise<NextStep>} OnRetry
 */
