// Sends requests to the agent, and keeps the token of the session. The password is never kept.

/** A search or a trace may take long, but the status should not. */
const TIMEOUT_MS = { poll: 8000, other: 120000 };

/** Only pages of this exact origin can read the token, and all of its tabs share it. */
export const SESSION_KEY = "xmitq-session";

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
export async function signIn(user, password) {
  // `btoa` takes one character for each byte, so the text is encoded as UTF-8 first.
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  const authorization = `Basic ${btoa(String.fromCharCode(...bytes))}`;
  /** @type {Session} */
  const { token } = await request("POST", "session", {}, { authorization });
  localStorage.setItem(SESSION_KEY, token);
}

/** Ends the session. The browser forgets it even if the agent cannot be told. */
export async function signOut() {
  const ending = request("DELETE", "session", {}, { timeout: TIMEOUT_MS.poll });
  forgetSession();
  await ending;
}

export const forgetSession = () => localStorage.removeItem(SESSION_KEY);

export const isSignedIn = () => localStorage.getItem(SESSION_KEY) !== null;

/**
 * Fetches something that the agent can always answer quickly.
 * @param {string} path
 * @param {Params} [params]
 */
export const poll = (path, params) => request("GET", path, params, { timeout: TIMEOUT_MS.poll });

/**
 * @param {string} path
 * @param {Params} [params]
 * @param {AbortSignal} [signal]
 */
export const get = (path, params, signal) => request("GET", path, params, { signal });

/**
 * @param {string} path
 * @param {Params} [params]
 */
export const post = (path, params) => request("POST", path, params);

/**
 * @param {string} path
 * @param {Params} params
 * @returns {Promise<Blob>}
 */
export const getFile = (path, params) => request("GET", path, params, { isFile: true });

/** @param {string} queue */
export const queuePath = (queue) => `queues/${encodeURIComponent(queue)}`;

/**
 * Returns the JSON of the response, or throws an `ApiError`.
 * @param {"GET" | "POST" | "DELETE"} method
 * @param {string} path
 * @param {Params} params
 * @param {{ authorization?: string, timeout?: number, signal?: AbortSignal, isFile?: boolean }} options
 * @returns {Promise<any>}
 */
async function request(method, path, params = {}, options = {}) {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(params)) {
    for (const value of [values ?? []].flat()) query.append(name, String(value));
  }
  const token = localStorage.getItem(SESSION_KEY);
  const authorization = options.authorization ?? (token && `Bearer ${token}`);
  // With `xmitq-console`, a 401 response does not make the browser show its own sign-in dialog.
  const headers = { "xmitq-console": "1", ...(authorization && { authorization }) };
  const timeout = AbortSignal.timeout(options.timeout ?? TIMEOUT_MS.other);
  const signal = options.signal ? AbortSignal.any([timeout, options.signal]) : timeout;
  let response;
  let body;
  try {
    response = await fetch(`v1/${path}?${query}`, { method, headers, signal });
    if (response.ok && options.isFile) return await response.blob();
    body = JSON.parse((await response.text()) || "null", keepLargeIntegers);
  } catch {
    const isAction = method === "POST" && path !== "session" && !params.dry_run;
    const caveat = isAction ? ", so the action may or may not have taken effect" : "";
    throw new ApiError(0, `the agent did not respond${caveat}`);
  }
  if (!response.ok) throw new ApiError(response.status, body?.detail ?? response.statusText);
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
