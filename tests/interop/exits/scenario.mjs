// The exit of test_exits.py, which says what each instruction means. It exists in five languages.

import { setImmediate } from "node:timers/promises";
import { Accept, Ask, Close, GiveUp, Pause, Refuse, Reject, Retry, Send } from "xmitq-exit";

export const version = "1.2";
export const settings = ["label", "words", "secret", "healed"];
let pauses = 0;

export function onInit(context) {
  if (context.setting("label") === "bad") throw new Close("the label is bad");
  if (context.kind === "segment") context.reserve(1);
}

export function onConnected(context) {
  const binding = context.binding.toString("hex", 0, 4);
  const hasCertificate = Number(context.certificate[0] === 0x30);
  context.info(`connected ${context.partner} ${hasCertificate} ${binding}`);
}

export function onEnd(context, reason) {
  context.info(`ended: ${reason}`);
}

export async function onSecurity(context, turn, token) {
  await setImmediate();
  const secret = Buffer.from(context.setting("secret"));
  if (context.dialled) return `${token}` === "who?" ? new Send(secret) : new Accept();
  if (turn === 1) return new Ask(Buffer.from("who?"));
  if (!token.equals(secret)) throw new Refuse("the secret is wrong");
  return new Accept("teller");
}

export function onSend(context, segment) {
  return Buffer.concat([segment.map((byte) => byte ^ 0x55), Buffer.from("!")]);
}

export function onReceive(context, segment) {
  if (segment.at(-1) !== 0x21) throw new Close("the mark is missing");
  return segment.subarray(0, -1).map((byte) => byte ^ 0x55);
}

export function onRetry(context, message, failure) {
  context.info(`retry ${failure.attempts} ${failure.reason} ${message.text}`);
  return failure.attempts < 3 ? new Retry(1) : new GiveUp();
}

export async function onMessage(context, message) {
  const { properties, headers } = message;
  properties.trail = (properties.trail ?? "") + (context.setting("label") ?? "X");
  await setImmediate();
  const told = context.setting("healed") ? null : properties.do;
  if (told === "tell") {
    const words = context.settings("words").join("+");
    const place = `${context.manager} ${context.channel} ${context.channelType} ${context.address}`;
    properties.told = `${words} ${context.setting("secret")} ${context.user} ${place}`;
  } else if (told === "rewrite") {
    message.text = `<${message.text}>`;
    headers.correlation_id = headers.id;
    headers.sequence = headers.priority + 1;
    headers.user = "clerk";
    delete headers.type;
    delete properties.doomed;
    const raw = Buffer.from([0, 255]);
    Object.assign(properties, { count: properties.small + 1, half: 0.5, yes: true, raw });
  } else if (told === "redirect") {
    message.destination = "OTHER@PARIS";
  } else if (told === "reject") {
    throw new Reject("it was told to reject");
  } else if (told === "pause" && ++pauses <= 2) {
    throw new Pause("it was told to pause");
  } else if (told === "skip") {
    context.skipRest();
  } else if (told === "last") {
    context.lastCall();
  } else if (told === "bloat") {
    properties.large = "x".repeat(300_000);
  } else if (told === "log") {
    context.warn("a warning");
    console.log("a printed line");
  } else if (told === "close") {
    throw new Close("it was told to close");
  } else if (told === "promote") {
    headers.priority = 9;
  } else if (told === "quit") {
    process.exit(3);
  }
  while (told === "loop");
}
