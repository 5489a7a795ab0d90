// Calls the upstream, and keeps the login.

const KEY = "pinnace-ticket";
/** In milliseconds. The upstream holds a question for at most 20 seconds, so after this the link is dead. */
const PATIENCE = 35000;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const login = {
  /** @returns {string} */
  get: () => localStorage.getItem(KEY) ?? "",
  /** @param {string} ticket @returns {void} */
  set: (ticket) => (ticket ? localStorage.setItem(KEY, ticket) : localStorage.removeItem(KEY)),
};

/** What is empty is left out. @param {Query} query @returns {string} */
export function encode(query) {
  const text = new URLSearchParams(
    Object.entries(query).flatMap(([key, value]) => (value ? [[key, value]] : [])),
  ).toString();
  return text && `?${text}`;
}

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {{query?: Query, about?: string[], signal?: AbortSignal, token?: string}} options `about` is a namespace and a name.
 * @returns {Promise<Answers[Route]>}
 */
export async function ask(route, { query = {}, about, signal, token = login.get() } = {}) {
  const [namespace, name] = (about ?? []).map(encodeURIComponent);
  const path = about ? `namespaces/${namespace}/${route}/${name}` : route;
  const ends = AbortSignal.any([AbortSignal.timeout(PATIENCE), ...(signal ? [signal] : [])]);
  const reply = await fetch(`pinnace/v1/${path}${encode(query)}`, {
    headers: { authorization: `Bearer ${token}` },
    signal: ends,
  });
  if (reply.ok) return reply.json();
  const status = await reply.json().catch(() => ({}));
  throw new Refusal(status.code ?? reply.status, status.message ?? `HTTP ${reply.status}`);
}
