// Calls to the agent. A password is kept only here, so it goes when the page does.

const PATIENCE_MS = { GET: 8000, POST: 120000 };

/** @type {string | undefined} */
let authorization;

export class Refusal extends Error {
  /** @param {number} status 0 if the agent has not answered. @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {string} user @param {string} password */
export function signIn(user, password) {
  authorization = `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
}

export function signOut() {
  authorization = undefined;
}

export const isSignedIn = () => authorization !== undefined;

/** @param {string} path @param {Params} [params] */
export const get = (path, params) => call("GET", path, params);

/** @param {string} path @param {Params} [params] */
export const post = (path, params) => call("POST", path, params);

/** @param {"GET" | "POST"} method @param {string} path @param {Params} params @returns {Promise<any>} */
async function call(method, path, params = {}) {
  const given = Object.entries(params).filter(([, value]) => value !== undefined && value !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const headers = { "xmitq-console": "1", ...(authorization && { authorization }) };
  let response, answer;
  try {
    response = await fetch(`v1/${path}?${query}`, { method, headers, signal: AbortSignal.timeout(PATIENCE_MS[method]) });
    answer = JSON.parse(await response.text(), exactly);
  } catch {
    const doubt = method === "POST" ? ", so it is not known whether this was done" : "";
    throw new Refusal(0, `the agent does not answer${doubt}`);
  }
  if (!response.ok) throw new Refusal(response.status, answer.detail);
  return answer;
}

/**
 * A property may be a number that JavaScript would round.
 * @param {string} _ @param {unknown} value @param {{ source?: string }} [context]
 */
function exactly(_, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));
