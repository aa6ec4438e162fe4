// Calls to the admin API. Whole numbers beyond 2^53 travel as BigInt, so that keys stay exact.

export const PREFIX = "/api/admin/db-migration";
const TIMEOUT_MS = 60_000;

export class ApiError extends Error {
  constructor(message, { status = 0, field = null, remedies = [], body = null } = {}) {
    super(message);
    Object.assign(this, { status, field, remedies, body });
  }
}

export function parseJson(text) {
  // A reviver slows parsing tenfold, and few replies need one.
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value,
  );
}

export function toJson(value, indent) {
  return JSON.stringify(
    value,
    (_, item) => (typeof item === "bigint" ? JSON.rawJSON(`${item}`) : item),
    indent,
  );
}

export const get = (path, query) => call("GET", query ? `${path}?${new URLSearchParams(query)}` : path);
export const post = (path, body = {}) => call("POST", path, body);
/** For work that takes as long as its table is large. */
export const postAndWait = (path, body) => call("POST", path, body, null);
export const remove = (path) => call("DELETE", path);

async function call(method, path, body, signal = AbortSignal.timeout(TIMEOUT_MS)) {
  let response, text;
  try {
    response = await fetch(PREFIX + path, {
      method,
      headers: body && { "Content-Type": "application/json" },
      body: body && toJson(body),
      signal,
    });
    text = await response.text();
  } catch {
    throw new ApiError("The server doesn't answer. Check that `rowferry up` is running.");
  }
  const reply = text && response.headers.get("Content-Type")?.includes("json") ? parseJson(text) : null;
  if (response.ok) return reply;
  const { status } = response;
  const detail = status === 401 ? "Your session has ended. Sign in again." : reply?.detail;
  throw new ApiError(detail ?? `The server answered ${status}. Its log says why.`, {
    status,
    field: reply?.field,
    remedies: reply?.remedies,
    body: reply,
  });
}
