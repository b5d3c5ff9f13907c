// Sends requests to the agent. The password is kept only in memory, so closing the page forgets it.

const TIMEOUT_MS = { GET: 8000, POST: 120000 };

/** @type {string | undefined} */
let authorization;

export class ApiError extends Error {
  /**
   * @param {number} status The HTTP status, or 0 if the agent has not responded.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * @param {string} user
 * @param {string} password
 */
export function signIn(user, password) {
  // `btoa` takes one character for each byte, so the text is encoded as UTF-8 first.
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  authorization = `Basic ${btoa(String.fromCharCode(...bytes))}`;
}

export function signOut() {
  authorization = undefined;
}

export const isSignedIn = () => authorization !== undefined;

/**
 * @param {string} path
 * @param {Params} [params]
 */
export const get = (path, params) => request("GET", path, params);

/**
 * @param {string} path
 * @param {Params} [params]
 */
export const post = (path, params) => request("POST", path, params);

/**
 * Returns the JSON of the response, or throws an `ApiError`. Empty parameters are omitted.
 * @param {"GET" | "POST"} method
 * @param {string} path
 * @param {Params} params
 * @returns {Promise<any>}
 */
async function request(method, path, params = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined && value !== "") query.append(name, String(value));
  }
  // With `xmitq-console`, a 401 response does not make the browser show its own sign-in dialog.
  const headers = { "xmitq-console": "1", ...(authorization && { authorization }) };
  let response;
  let body;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS[method]);
    response = await fetch(`v1/${path}?${query}`, { method, headers, signal });
    body = JSON.parse(await response.text(), keepLargeIntegers);
  } catch {
    const caveat = method === "POST" ? ", so the action may or may not have taken effect" : "";
    throw new ApiError(0, `the agent did not respond${caveat}`);
  }
  if (!response.ok) throw new ApiError(response.status, body.detail);
  return body;
}

/**
 * Keeps an integer as text if JavaScript would round it. A message's property may be that large.
 * @param {string} _
 * @param {unknown} value
 * @param {{ source?: string }} [context]
 */
function keepLargeIntegers(_, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded ? (context?.source ?? value) : value;
}

/** @param {unknown} error */
export const errorText = (error) => (error instanceof Error ? error.message : String(error));
