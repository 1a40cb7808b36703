// Calls to the manager that leads, and the token that they carry.

import { setClock } from "./format.js";

const PREFIX = "/api/v1";
const TOKEN_KEY = "creel.token.v1";
/** For an answer's headers. */
const PATIENCE_MS = 6000;

/** The manager answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** No manager answered, or not in a way that can be read. */
export class Silence extends Error {
  constructor() {
    super("the manager does not answer");
  }
}

/** Whether the same call may work in a moment. @param {unknown} error */
export const isPassing = (error) =>
  error instanceof Refusal ? error.status === 429 || error.status >= 500 : error instanceof Silence;

/** @type {Api["Session"] | undefined} */
let session;
let manager = location.origin;

/** It lasts as long as the tab, and no other tab can read it. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  /** @param {string} secret */
  set: (secret) => sessionStorage.setItem(TOKEN_KEY, secret),
  forget() {
    sessionStorage.removeItem(TOKEN_KEY);
    const switches = document.cookie.match(/creel_signed_in_\d+/g) ?? [];
    for (const name of switches) document.cookie = `${name}=; Path=/; Max-Age=0`;
  },
};

/** Lets plain links work, and learns of the other managers. @param {AbortSignal} signal */
export async function renewSession(signal) {
  session = await read(request(["session"], {}, { method: "POST", signal }));
}

/** Only a token counts with a manager that did not serve the page. */
export function tryNextManager() {
  const all = [...new Set([location.origin, ...(token.get() ? (session?.managers ?? []) : [])])];
  manager = all[(all.indexOf(manager) + 1) % all.length];
}

/** The host of the manager in use, unless that served the page. */
export const standIn = () => (manager === location.origin ? null : new URL(manager).host);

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

/** For a link out of the page. @param {string[]} parts */
export const onManager = (parts) => manager + address(parts);

/** @param {string[]} parts @param {Query} query @param {RequestInit} options */
export async function request(parts, query, options) {
  const headers = new Headers(options.headers);
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  const impatience = new AbortController();
  const timer = setTimeout(() => impatience.abort(), PATIENCE_MS);
  const signal = AbortSignal.any([impatience.signal, ...(options.signal ? [options.signal] : [])]);
  const response = await fetch(manager + PREFIX + address(parts, query), { ...options, headers, signal })
    .catch(fallSilent)
    .finally(() => clearTimeout(timer));
  setClock(Date.parse(response.headers.get("Date") ?? ""));
  if (response.ok) return response;
  throw new Refusal(response.status, (await response.json().catch(fallSilent)).message);
}

/** @returns {never} */
export function fallSilent() {
  throw new Silence();
}

/** @param {Promise<Response>} answer */
const read = async (answer) => (await answer).json().catch(fallSilent);

/** A manager that freezes in the middle of an answer is given up too. @param {AbortSignal} signal */
export const bounded = (signal) => AbortSignal.any([signal, AbortSignal.timeout(2 * PATIENCE_MS)]);

/** @param {AbortSignal} signal @param {string[]} parts @param {Query} [query] */
export const get = (signal, parts, query = {}) => read(request(parts, query, { signal: bounded(signal) }));

/** @param {string[]} parts @param {object} [body] @param {string} [method] */
export function post(parts, body = {}, method = "POST") {
  const headers = { "Content-Type": "application/json" };
  return read(request(parts, {}, { method, headers, body: JSON.stringify(body) }));
}
