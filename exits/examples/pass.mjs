// A message exit that does nothing. `xmitq bench exits` uses it to measure the cost of a call.

/** @type {import("xmitq-exit").OnMessage} */
export function onMessage() {}
