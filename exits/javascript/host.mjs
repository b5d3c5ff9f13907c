// The host for JavaScript. It loads an exit, and calls its hooks as xmitq's exit protocol asks.

import { spawnSync } from "node:child_process";
import { readFileSync, realpathSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { Accept, Decision, GiveUp, Retry, Send } from "./answers.mjs";
import { Connection, Counter, toJson } from "./connection.mjs";
import { Context } from "./context.mjs";
import { Message } from "./message.mjs";

const PROTOCOL = 1;
const HOOKS = {
  security: "onSecurity",
  send: "onSend",
  receive: "onReceive",
  message: "onMessage",
  retry: "onRetry",
};
// A reply ends once it has grown by this much, because small items may each become large.
const MAX_GROWTH = 4 << 20;
const MAX_BODY = 100 << 20;
const MAX_TEXT = 20_000;
const NOTHING = Buffer.alloc(0);

/**
 * An answer, with the bytes that go with it in place of the protocol's flag `data`.
 * @typedef {{ result: string, data?: Uint8Array, [member: string]: unknown }} Outcome
 */

/** @type {Outcome} */
const PASS = { result: "pass" };
const PASS_JSON = toJson(PASS);
const TOO_LARGE = { result: "reject", reason: "the exit made the message too large to send" };

/**
 * Returns the protocol's form of an error, placed at the last line of the exit that ran.
 * @param {any} error Anything can be thrown.
 * @param {string} file
 */
function describeError(error, file) {
  const traceback = inspect(error);
  const message = error instanceof Error ? `${error.name}: ${error.message}` : traceback;
  const place = traceback.split(`${pathToFileURL(realpathSync(file))}:`)[1];
  const isMemory = error instanceof RangeError && /allocation failed/.test(message);
  const isImport = /MODULE_NOT_FOUND|ERR_UNKNOWN_BUILTIN/.test(error?.code);
  return {
    kind: isMemory ? "memory" : isImport ? "import" : "other",
    message: message.slice(0, MAX_TEXT),
    file,
    line: Number.parseInt(place) || null,
    traceback: traceback.slice(0, MAX_TEXT),
  };
}

/**
 * Describes an error from loading the exit. For these, Node.js often gives no line.
 * @param {any} error
 * @param {string} file
 */
function describeLoadError(error, file) {
  const described = describeError(error, file);
  if (described.kind === "import") {
    const name = /package '([^']+)/.exec(error.message)?.[1];
    const lines = readFileSync(file, "utf8").split("\n");
    const isImport = (/** @type {string} */ line) => line.split(/["'/]/).includes(name ?? "\n");
    return { ...described, line: lines.findIndex(isImport) + 1 || null };
  }
  if (error instanceof SyntaxError && /export named|Named export/.test(error.message)) {
    return { ...described, kind: "import" };
  }
  if (error instanceof SyntaxError && described.line === null) {
    const check = spawnSync(process.execPath, ["--check", file], { encoding: "utf8" });
    const line = Number(/\.mjs:(\d+)$/m.exec(check.stderr)?.[1]);
    if (line) return { ...described, kind: "syntax", message: error.message, line };
  }
  return described;
}

/** Runs one instance of an exit. */
class Host {
  /**
   * @param {Connection} connection
   * @param {{ file: string, counter: string }} request
   * @param {Record<string, any>} exit The exit's module.
   */
  constructor(connection, { file, counter }, exit) {
    this.connection = connection;
    this.file = file;
    this.counter = new Counter(counter);
    this.exit = exit;
    /** @type {string[]} */
    this.settings = exit.settings ?? [];
    this.context = new Context({}, [], connection);
    /** @type {((outcome: Outcome) => void) | undefined} */
    this.answerRunningCall = undefined;
    /** @type {Outcome | undefined} An error from between two calls, which the next call reports. */
    this.uncaught = undefined;
    process.on("uncaughtException", (error) => this.reportUncaught(error));
  }

  describe() {
    if (!Array.isArray(this.settings) || this.settings.some((key) => typeof key !== "string")) {
      throw new TypeError('`settings` must be a list of names, such as ["limit"]');
    }
    const known = ["onInit", "onConnected", "onEnd", ...Object.values(HOOKS)];
    for (const name of Object.keys(this.exit)) {
      if (/^on[A-Z_]/.test(name) && !known.includes(name)) {
        this.context.warn(`${name} is not a hook, and is never called; hooks are ${known.join(", ")}`);
      }
    }
    const offered = Object.entries(HOOKS).filter(([, name]) => name in this.exit);
    return {
      protocol: PROTOCOL,
      version: this.exit.version?.toString(),
      settings: this.settings,
      hooks: offered.map(([hook]) => hook),
    };
  }

  /**
   * Calls a hook for each item of a request, and sends the reply.
   * @param {any} request
   * @param {Buffer[]} payloads
   */
  async answerEach(request, payloads) {
    if (request.call === "init") {
      this.context = new Context(request, this.settings, this.connection);
    }
    this.context.user = request.user;
    const framesPerItem = request.call === "message" || request.call === "retry" ? 2 : 1;
    const answers = [];
    const newData = [];
    let growth = 0;
    for (let next = 0; next === 0 || next < payloads.length; next += framesPerItem) {
      const data = payloads[next + framesPerItem - 1] ?? NOTHING;
      this.counter.startCall();
      const outcome = await this.guardedCall(request, payloads[next], data);
      const extras = Context.takeExtras(this.context);
      if (outcome === PASS && !extras) {
        answers.push(PASS_JSON);
        continue;
      }
      const encoded = toJson({ ...outcome, ...extras, data: outcome.data !== undefined });
      if (encoded.length > MAX_GROWTH / 2 || (outcome.data?.length ?? 0) > MAX_BODY) {
        answers.push(toJson(TOO_LARGE));
        break;
      }
      answers.push(encoded);
      growth += Buffer.byteLength(encoded);
      if (outcome.data) {
        newData.push(outcome.data);
        growth += Math.max(0, outcome.data.length - data.length);
      }
      const goesOn = outcome.result === "pass" || outcome.result === "reject";
      if (!goesOn || extras?.last_call || growth > MAX_GROWTH) break;
    }
    this.counter.endRequest();
    await this.connection.reply(`{"answers":[${answers}]}`, newData);
  }

  /**
   * Makes a call. It also fails for an error that a timer or an event handler of the exit throws
   * while the call runs, or has thrown since the last call.
   * @param {any} request
   * @param {Buffer} headers
   * @param {Buffer} data
   * @returns {Promise<Outcome>}
   */
  guardedCall(request, headers, data) {
    return new Promise((resolve) => {
      const answer = (/** @type {Outcome} */ outcome) => {
        if (this.answerRunningCall === answer) this.answerRunningCall = undefined;
        resolve(outcome);
      };
      const earlier = this.uncaught;
      this.uncaught = undefined;
      if (earlier) return resolve(earlier);
      this.answerRunningCall = answer;
      // Node.js reports a rejected promise that nobody awaits only when its event loop turns. The
      // message must not pass before that.
      this.call(request, headers, data).then(
        (outcome) => setImmediate(answer, outcome),
        (error) => setImmediate(answer, this.outcomeOf(error)),
      );
    });
  }

  /** @param {unknown} error */
  reportUncaught(error) {
    // Even a Reject counts as an error here, because it may be meant for an earlier message.
    const outcome = { result: "error", error: describeError(error, this.file) };
    if (this.answerRunningCall) return this.answerRunningCall(outcome);
    this.context.error("an error was thrown after its hook had returned; is an `await` missing?");
    this.uncaught ??= outcome;
  }

  /**
   * @param {unknown} error
   * @returns {Outcome}
   */
  outcomeOf(error) {
    if (error instanceof Decision) {
      return { result: error.result, reason: error.message.slice(0, MAX_TEXT) };
    }
    return { result: "error", error: describeError(error, this.file) };
  }

  /**
   * @param {any} request
   * @param {Buffer} headers
   * @param {Buffer} data
   * @returns {Promise<Outcome>}
   */
  async call(request, headers, data) {
    const { exit, context } = this;
    switch (request.call) {
      case "message": {
        const message = new Message(headers, data);
        if ((await exit.onMessage(context, message)) !== undefined) {
          throw wrongReturn("onMessage", "nothing; change the message in place, or throw Reject");
        }
        return withChanges(PASS, message);
      }
      case "send":
        return segmentOutcome("onSend", await exit.onSend(context, data));
      case "receive":
        return segmentOutcome("onReceive", await exit.onReceive(context, data));
      case "security":
        return securityOutcome(await exit.onSecurity(context, request.turn, data));
      case "retry": {
        const message = new Message(headers, data);
        const { attempts, reason, detail } = request;
        const step = await exit.onRetry(context, message, { attempts, reason, detail });
        return withChanges(retryOutcome(step), message);
      }
      case "init":
        return plainOutcome("onInit", await exit.onInit?.(context));
      case "connected":
        context.certificate = request.certificate && Buffer.from(request.certificate, "hex");
        context.binding = Buffer.from(request.binding, "hex");
        context.segmentSize = request.segment_size;
        return plainOutcome("onConnected", await exit.onConnected?.(context));
      case "end":
        return plainOutcome("onEnd", await exit.onEnd?.(context, request.reason));
      default:
        throw new Error(`this host does not know the call ${request.call}`);
    }
  }
}

/**
 * @param {string} hook
 * @param {string} expected
 */
function wrongReturn(hook, expected) {
  return new TypeError(`${hook} must return ${expected}`);
}

/**
 * @param {string} hook
 * @param {unknown} returned
 */
function plainOutcome(hook, returned) {
  if (returned !== undefined) throw wrongReturn(hook, "nothing, or throw Close");
  return PASS;
}

/**
 * @param {string} hook
 * @param {unknown} segment
 * @returns {Outcome}
 */
function segmentOutcome(hook, segment) {
  if (segment === undefined || segment === null) return PASS;
  // It is copied, because the exit may use its buffer again before the reply is sent.
  if (segment instanceof Uint8Array) return { ...PASS, data: Buffer.from(segment) };
  throw wrongReturn(hook, "a Buffer, or nothing");
}

/**
 * @param {unknown} turn
 * @returns {Outcome}
 */
function securityOutcome(turn) {
  if (turn instanceof Accept) return { result: "accept", user: turn.user };
  if (turn instanceof Send && turn.token instanceof Uint8Array) {
    return { result: turn.result, data: turn.token };
  }
  throw wrongReturn("onSecurity", "new Accept(), new Send(buffer) or new Ask(buffer)");
}

/**
 * @param {unknown} step
 * @returns {Outcome}
 */
function retryOutcome(step) {
  if (step instanceof GiveUp) return { result: step.result };
  if (step instanceof Retry && step.milliseconds === undefined) return { result: "retry" };
  if (step instanceof Retry && Number.isFinite(step.milliseconds)) {
    return { result: "retry", delay_ms: Math.max(0, Math.round(Number(step.milliseconds))) };
  }
  throw wrongReturn("onRetry", "new Retry(), new Retry(milliseconds) or new GiveUp()");
}

/**
 * @param {Outcome} outcome
 * @param {Message} message
 * @returns {Outcome}
 */
function withChanges(outcome, message) {
  const changed = Message.changesOf(message);
  return changed.data || changed.changes ? { ...outcome, ...changed } : outcome;
}

async function main() {
  // The agent still needs its exits while it stops, so these signals must not end them.
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => {});
  const connection = new Connection();
  /** @type {Host | undefined} */
  let host;
  for await (const [request, payloads] of connection.requests()) {
    if (host) {
      await host.answerEach(request, payloads);
      if (request.call === "end") return;
      continue;
    }
    try {
      host = new Host(connection, request, await import(pathToFileURL(request.file).href));
      await connection.reply(toJson(host.describe()), []);
    } catch (error) {
      const failure = { protocol: PROTOCOL, error: describeLoadError(error, request.file) };
      await connection.reply(toJson(failure), []);
      return;
    }
  }
}

// A timer or a connection that the exit has left open must not keep the process alive.
await main().catch(console.error);
process.exit(0);
