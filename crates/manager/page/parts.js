// The pieces that the views are made of.

import { address } from "./api.js";
import { h } from "./dom.js";
import { counted, memory, moment, now, span } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Query } from "./api.js" */

/** @type {Record<string, string>} */
const TONES = {
  running: "active",
  busy: "active",
  ready: "good",
  succeeded: "good",
  waiting: "warn",
  warning: "warn",
  draining: "warn",
  disconnected: "warn",
  held: "warn",
  paused: "warn",
  failed: "bad",
  critical: "bad",
  unhealthy: "bad",
  lost: "bad",
  stalled: "bad",
  thrashing: "bad",
};

/** @type {Record<string, string>} */
const BASES = {
  promise: "promised",
  "time-limits": "going by time limits",
  history: "going by earlier runs",
  age: "a guess from jobs' ages",
};

/** @type {[keyof Api["MemorySplit"], string, string][]} */
const SPLIT = [
  ["used_mb", "used", "Used"],
  ["unused_mb", "unused", "Granted, unused"],
  ["held_mb", "held", "Held"],
  ["free_mb", "free", "Free"],
  ["unavailable_mb", "unavailable", "Unavailable"],
];

/** @param {string[]} parts @param {Query} [query] */
export const href = (parts, query) => `#${address(parts, query)}`;

/** @param {Child} text @param {string[]} parts @param {Query} [query] */
export const link = (text, parts, query) => h("a", { href: href(parts, query) }, text);

/** @param {{ id: string, name: string }} job */
export const jobLink = ({ id, name }) => h("a", { href: href(["jobs", id]), class: "name", title: name }, name || id);

/** @param {string} word @param {string} [like] The word whose colour it takes. */
export const badge = (word, like = word) => h("span", `badge ${TONES[like] ?? ""}`, word);

/** @param {Child[]} children */
export const quiet = (...children) => h("span", "quiet", ...children);

/** Shows what stands between backticks as code. @param {string} text @param {string} [kind] */
export function prose(text, kind = "") {
  const pieces = text.split(/`([^`\n]+)`/);
  return text && h("p", `prose ${kind}`, ...pieces.map((piece, index) => (index % 2 ? h("code", "", piece) : piece)));
}

/** @param {string} text */
export const empty = (text) => prose(text, "empty");

/** @param {string} title @param {Child} aside @param {Child[]} children */
export function card(title, aside, ...children) {
  const heading = h("div", "heading", h("h2", "", title), quiet(aside));
  return h("section", { class: "card", "aria-label": title }, heading, ...children);
}

/** @param {Record<string, Child>} entries */
export function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value || value === 0);
  return h("dl", "facts", ...known.map(([name, value]) => h("div", "", h("dt", "", name), h("dd", "", value))));
}

/**
 * Where a table has too little width, each row wraps and its cells carry their titles. A column's
 * class is `figure` to align it right, and `plain` if its cells need no title.
 * @template Row
 * @param {Row[]} rows @param {[title: string, kind: string, cell: (row: Row) => Child][]} columns
 */
export function table(rows, columns) {
  const head = h("tr", "", ...columns.map(([title, kind]) => h("th", { scope: "col", class: kind }, title)));
  /** @param {Row} row */
  const cells = (row) =>
    columns.map(([title, kind, cell]) => {
      const content = cell(row);
      const isBlank = content === "–" || (!content && content !== 0);
      return h("td", { class: isBlank ? `${kind} blank` : kind, "data-title": title }, content);
    });
  const body = rows.map((row) => h("tr", "", ...cells(row)));
  const whole = h("table", "", h("thead", "", head), h("tbody", "", ...body));
  return h("div", columns.length > 6 ? "scrolls wide" : "scrolls", whole);
}

/** @param {string} label @param {[kind: string, amount: number][]} parts */
export function bar(label, parts) {
  const present = parts.filter(([, amount]) => amount > 0);
  const pieces = present.map(([kind, amount]) => h("i", { class: kind, style: `flex-grow: ${amount}` }));
  return h("span", { class: "bar", role: "img", "aria-label": label, title: label }, ...pieces);
}

/** @param {Api["MemorySplit"]} split */
export const total = (split) => SPLIT.reduce((sum, [key]) => sum + split[key], 0);

/** @param {Api["MemorySplit"]} split @param {string} [subject] */
export function memoryBar(split, subject = "Memory") {
  const words = SPLIT.filter(([key]) => split[key]).map(([key, , name]) => `${name}: ${memory(split[key])}`);
  return bar(
    [subject, ...words].join("\n"),
    SPLIT.map(([key, kind]) => [kind, split[key]]),
  );
}

/** @param {[kind: string, name: string, value?: string][]} entries */
export function legend(entries) {
  const items = entries.map(([kind, name, value]) =>
    h("li", "", h("i", kind), quiet(name), value && h("b", "", value)),
  );
  return h("ul", "legend", ...items);
}

/** @param {Api["MemorySplit"]} split */
export function memoryPanel(split) {
  const shown = SPLIT.filter(([key]) => key !== "unavailable_mb" || split[key]);
  return h(
    "div",
    "memory",
    memoryBar(split),
    legend(shown.map(([key, kind, name]) => [kind, name, memory(split[key])])),
  );
}

/** @param {Api["Why"]} why */
export function outlook({ expected_start_ms: at, expected_start_basis: basis }) {
  if (!at) return null;
  const left = at - now();
  const when = left < 1000 ? "Starts any moment" : `Starts in ${span(left)}`;
  return h("p", "outlook", h("b", "", when), quiet(`${moment(at)}, ${BASES[basis ?? ""] ?? basis}`));
}

/** @param {Record<string, number>} counts @param {(state: string) => string} target */
export function tally(counts, target) {
  const present = Object.entries(counts).filter(([, count]) => count);
  const links = present.map(([state, count]) =>
    h("a", { href: target(state) }, badge(`${count.toLocaleString("en")} ${state}`, state)),
  );
  return h("span", "row", ...links);
}

/** @param {string} label @param {Record<string, string>} options By value. @param {string} [chosen] */
export function choice(label, options, chosen = "") {
  const all = Object.entries(options).map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label }, ...all);
}

/** A state that the address names, if it is one. @param {View} view @param {string[]} states */
export const stateIn = (view, states) => states.find((state) => state === view.query.state);

/** @param {Api["SizedContainer"]} container */
export const activity = ({ usage, started_ms }) => badge(usage?.activity ?? (started_ms ? "running" : "granted"));

/** @param {Api["ListedNode"]} node */
export const nodeState = ({ state, draining }) => [
  badge(state),
  draining && !/^drain/.test(state) && badge("draining"),
];

/**
 * A search box and a choice of states, which keep the address in step so that it can be shared.
 * @param {View} view @param {string} hint @param {string[]} states @param {string} paging The key that a change resets.
 */
export function filters(view, hint, states, paging) {
  const search = h("input", { type: "search", placeholder: hint, "aria-label": hint, value: view.query.search });
  const options = Object.fromEntries([["", "Any state"], ...states.map((it) => [it, it])]);
  const state = choice("State", options, view.query.state);
  const oninput = () => view.refine({ search: search.value, state: state.value, [paging]: "" });
  return h("div", { class: "filters", oninput }, search, state);
}

/** @param {number} shown @param {number} all @param {string} noun */
export const outOf = (shown, all, noun) => (shown < all ? `${shown} of ` : "") + counted(all, noun);
