// A message exit. It rejects a message whose body is larger than `limit` bytes. On every other
// message, it sets the property `checked_by` to the name of the agent.
//
// xmitq-exit/index.mjs documents the hooks, and examples/ has exits that do more.

import { Close, Reject } from "xmitq-exit";

export const version = "0.1.0";
export const settings = ["limit"];

/**
 * `xmitq check` calls this too, so validate the exit's settings here.
 * @type {import("xmitq-exit").OnInit}
 */
export function onInit(context) {
  if (!/^\d+$/.test(context.setting("limit") ?? "0")) {
    throw new Close("`limit` must be a number of bytes");
  }
}

/** @type {import("xmitq-exit").OnMessage} */
export function onMessage(context, message) {
  const limit = Number(context.setting("limit") ?? Infinity);
  if (message.body.length > limit) throw new Reject(`the body is larger than ${limit} bytes`);
  message.properties.checked_by = context.manager;
}
