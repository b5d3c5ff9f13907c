// Keeps something that a page has fetched up to date.

import { ApiError, errorText } from "./api.js";
import { h, inlineCode, redraw } from "./dom.js";

/** A load is repeated at most once in this many times its duration, to spare the agent. */
const REST_FACTOR = 10;

/** This rises whenever everything that has been loaded may be out of date. */
let generation = 0;

export function reloadAll() {
  generation++;
}

/** @template T */
export class Loader {
  /** @type {T | undefined} */
  value;
  error = "";
  /** When `value` was fetched. */
  time = 0;
  /** @type {AbortController | undefined} */
  #running;
  #loaded = { key: "", version: "", generation: -1 };
  #restUntil = 0;
  #shouldRetry = false;

  get isLoading() {
    return this.#running !== undefined;
  }

  /**
   * Starts a load if one is needed. Call this before each draw.
   * @param {string} key Says what is wanted. A value for another key is dropped at once.
   * @param {string} version Changes whenever the value may have changed.
   * @param {(signal: AbortSignal) => Promise<T>} load
   */
  update(key, version, load) {
    const isNew = key !== this.#loaded.key;
    const isStale = version !== this.#loaded.version || this.#shouldRetry;
    const mayRepeat = !this.isLoading && Date.now() >= this.#restUntil;
    if (isNew) Object.assign(this, { value: undefined, error: "" });
    if (isNew || generation !== this.#loaded.generation || (isStale && mayRepeat)) {
      this.#loaded = { key, version, generation };
      this.#run(load);
    }
  }

  /** Abandons a load that is under way. */
  stop() {
    this.#running?.abort();
    this.#running = undefined;
  }

  /** @param {(signal: AbortSignal) => Promise<T>} load */
  async #run(load) {
    this.stop();
    const running = (this.#running = new AbortController());
    const start = Date.now();
    let value;
    let error;
    try {
      value = await load(running.signal);
    } catch (caught) {
      error = caught;
    }
    if (running.signal.aborted) return;
    this.#running = undefined;
    this.value = value;
    this.error = error ? errorText(error) : "";
    this.time = Date.now();
    this.#shouldRetry = error instanceof ApiError && (error.status === 0 || error.status >= 500);
    this.#restUntil = this.time + Math.max(1000, REST_FACTOR * (this.time - start));
    redraw();
  }

  drawError() {
    return this.error && h("p.reason.card.down", { role: "alert" }, inlineCode(this.error));
  }
}
