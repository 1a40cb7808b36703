// Calls to the manager, and the token that they carry.

const PREFIX = "/api/v1";
const TOKEN_KEY = "creel.token.v1";

/** The manager answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** It lasts as long as the tab, and no other tab can read it. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} secret */
  set: (secret) => sessionStorage.setItem(TOKEN_KEY, secret),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * A path in which each part stays one segment, with the query's values that are not empty.
 * @param {string[]} parts @param {Query} [query]
 */
export function address(parts, query = {}) {
  const given = Object.entries(query).flatMap(([key, value]) => (value ? [[key, `${value}`]] : []));
  const search = given.length ? `?${new URLSearchParams(given)}` : "";
  return `/${parts.map(encodeURIComponent).join("/")}${search}`;
}

/** @param {string[]} parts @param {Query} query @param {RequestInit} options */
export async function request(parts, query, options) {
  const headers = new Headers(options.headers);
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  const response = await fetch(PREFIX + address(parts, query), { ...options, headers });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ message: response.statusText }));
  throw new Refusal(response.status, problem.message);
}

/** @param {AbortSignal} signal @param {string[]} parts @param {Query} [query] */
export async function get(signal, parts, query = {}) {
  return (await request(parts, query, { signal })).json();
}

/** @param {string[]} parts @param {object} [body] */
export function post(parts, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(parts, {}, { method: "POST", headers, body: JSON.stringify(body) });
}
