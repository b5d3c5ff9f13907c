// Finds one page of a queue's messages, from whatever the user has typed or pasted.

import { ApiError, get } from "./api.js";

const PAGE_SIZE = 25;
/** A list shows only the start of each body. */
const MAX_BODY = 1024;

/**
 * @typedef {object} Found
 * @property {BrowsedMessage[]} messages
 * @property {string | null} next The cursor of the next page.
 * @property {Params} selection The parameters that the search turned out to mean.
 * @property {string} [alternative] A selector that differs only in its types, and finds messages.
 */

/**
 * @typedef {object} Search
 * @property {string} path
 * @property {Params} params Parameters to send with every request.
 * @property {AbortSignal} signal
 * @property {(examined: number) => void} onProgress
 */

/**
 * @param {Search} search
 * @param {string} text An id, a correlation id or a selector. It is empty for all messages.
 * @param {string | undefined} cursor
 * @returns {Promise<Found>}
 */
export async function findPage(search, text, cursor) {
  if (!text) return { ...(await fillPage(search, { cursor }, PAGE_SIZE)), selection: {} };
  const id = text.replace(/^(["'])([^"']*)\1$/, "$2");
  const asIds = [{ id }, { selector: `JMSCorrelationID = '${id.replaceAll("'", "''")}'` }];
  // One word is most likely an id, although the name of a boolean property is a selector too.
  const isOneWord = !/[\s=<>()]/.test(text);
  const syntaxError = await checkSelector(search, text);
  const asSelector = syntaxError ? [] : [{ selector: text }];
  const meanings = isOneWord || syntaxError ? [...asIds, ...asSelector] : asSelector;
  for (const selection of meanings) {
    const page = await fillPage(search, { ...selection, cursor }, PAGE_SIZE);
    if (page.messages.length > 0) return { ...page, selection };
  }
  if (syntaxError && !isOneWord) throw syntaxError;
  const alternative = isOneWord || cursor ? undefined : await findOtherTypes(search, text);
  return { messages: [], next: null, selection: meanings[0], alternative };
}

/**
 * Returns the agent's complaint about a selector, without searching the queue.
 * @param {Search} search
 * @param {string} selector
 */
async function checkSelector({ path, signal }, selector) {
  try {
    await get(path, { selector, position: "0-0" }, signal);
    return undefined;
  } catch (error) {
    if (error instanceof ApiError && error.status === 400) return error;
    throw error;
  }
}

/**
 * Each request examines only a part of a deep queue, so this goes on until it has enough.
 * @param {Search} search
 * @param {Params} params
 * @param {number} size
 */
async function fillPage({ path, params: common, signal, onProgress }, params, size) {
  /** @type {BrowsedMessage[]} */
  const messages = [];
  let cursor = params.cursor;
  let examined = 0;
  for (;;) {
    const limit = size - messages.length;
    /** @type {Page} */
    const page = await get(
      path,
      { ...common, ...params, cursor, limit, max_body: MAX_BODY },
      signal,
    );
    messages.push(...page.messages);
    if (!page.next || messages.length >= size) return { messages, next: page.next };
    cursor = page.next;
    examined += page.examined;
    onProgress(examined);
  }
}

/**
 * In a selector, the number 12 never equals the text '12'. This looks for messages that the user
 * would have found by writing the one as the other.
 * @param {Search} search
 * @param {string} selector
 */
async function findOtherTypes(search, selector) {
  const literal = /'(?:[^']|'')*'|"[^"]*"|(?<![\w.])-?\d+(?:\.\d+)?(?![\w.])|\b(?:true|false)\b/gi;
  const canBeBare = /^'(-?\d+(\.\d+)?|true|false)'$/i;
  /** @param {string} text */
  const swap = (text) => {
    if (canBeBare.test(text)) return text.slice(1, -1);
    return /^['"]/.test(text) ? text : `'${text}'`;
  };
  const oneSwapped = [...selector.matchAll(literal)].map(
    ({ 0: text, index }) =>
      selector.slice(0, index) + swap(text) + selector.slice(index + text.length),
  );
  // Each try may read the whole queue, so only a few are made.
  for (const candidate of new Set([selector.replace(literal, swap), ...oneSwapped.slice(0, 3)])) {
    if (candidate === selector || (await checkSelector(search, candidate))) continue;
    const { messages } = await fillPage(search, { selector: candidate }, 1);
    if (messages.length > 0) return candidate;
  }
  return undefined;
}
