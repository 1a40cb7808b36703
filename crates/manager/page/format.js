// Amounts, times and users' text, written as the command line writes them.

/** Controls other than tab and newline, and the marks that turn the direction of text. */
const UNPRINTABLE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** How far the manager's clock is ahead of the viewer's. */
let lead = 0;

/** The manager's time, which all its reports are in. */
export const now = () => Date.now() + lead;

/** A `Date` header has whole seconds, so clocks that agree to within two are left alone. @param {number} ms */
export function setClock(ms) {
  if (Math.abs(ms + 500 - now()) > 2000) lead = ms + 500 - Date.now();
}

/** @param {string} text */
export function printable(text) {
  return text.replace(UNPRINTABLE, (control) => `\\u{${control.charCodeAt(0).toString(16)}}`);
}

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 2 : value < 100 ? 1 : 0 });
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} mb */
export function memory(mb) {
  if (mb < 1024) return `${number(mb)} MB`;
  return mb < 1024 ** 2 ? `${number(mb / 1024)} GB` : `${number(mb / 1024 ** 2)} TB`;
}

/** A dash for nothing, so that what is there stands out. @param {number} mb */
export function memoryOrDash(mb) {
  return mb ? memory(mb) : "–";
}

/** @param {Api["Resources"]} resources */
export function size({ memory_mb, millicores, extras = {} }) {
  const others = Object.entries(extras).map(([name, count]) => `${count} ${name}`);
  return [memory(memory_mb), counted(millicores / 1000, "core"), ...others].join(", ");
}

/** @param {number} mbSeconds */
export function memoryTime(mbSeconds) {
  const gbSeconds = mbSeconds / 1024;
  if (!gbSeconds) return "–";
  return gbSeconds < 3600 ? `${number(gbSeconds)} GB·s` : `${number(gbSeconds / 3600)} GB·h`;
}

/** The two largest units. @param {number} ms */
export function span(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const amounts = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const first = amounts.findIndex(Boolean);
  if (first < 0) return "0s";
  const parts = amounts.map((amount, unit) => amount && `${amount}${"dhms"[unit]}`);
  return parts
    .slice(first, first + 2)
    .filter(Boolean)
    .join(" ");
}

/** @param {number} ms */
export function moment(ms) {
  const date = new Date(ms);
  const isToday = date.toDateString() === new Date(now()).toDateString();
  return date.toLocaleString(
    undefined,
    isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  );
}

/** An application id ends in it, and explanations name a job by it. @param {Api["Job"]} job */
export function jobNumber(job) {
  return job.id.replace(/^application_\d+_0*/, "");
}

/** @param {Api["Job"]} job */
export function waited(job) {
  return span((job.started_ms ?? job.finished_ms ?? now()) - job.submitted_ms);
}

/** @param {{ started_ms?: number | null, finished_ms?: number | null }} work */
export function ran({ started_ms, finished_ms }) {
  return started_ms ? span((finished_ms ?? now()) - started_ms) : "–";
}

/** A message written for a terminal, as a sentence. @param {string} text */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}

/** @param {number} count */
export const bytes = (count) => (count < 1 << 20 ? `${number(count / 1024)} kB` : memory(count / 2 ** 20));

/** @param {{ role: string, executor?: number | null }} container */
export const roleOf = ({ role, executor }) => (executor ? `executor ${executor}` : role);

/** @param {string} text @param {Record<string, number>} units @param {string} example */
function amount(text, units, example) {
  const terms = [...text.toLowerCase().matchAll(/\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*/gy)];
  const sum = terms.reduce((all, [, count, unit]) => all + Number(count) * units[unit.replace(/i?b$/, "")], 0);
  if (sum > 0 && terms.map(([term]) => term).join("").length === text.length) return Math.ceil(sum);
  throw new Error(`cannot read “${text}”; write it as ${example}`);
}

/** In megabytes. @param {string} text */
export const parseMemory = (text) => amount(text, { m: 1, g: 1024, t: 1024 ** 2 }, "512m or 4g");

/** In milliseconds. @param {string} text */
export const parseSpan = (text) => amount(text, { s: 1e3, m: 6e4, h: 36e5, d: 864e5 }, "90s, 10m or 2h");

/** @param {string} text */
export function parseWhole(text) {
  if (/^[-+]?\d{1,9}$/.test(text)) return Number(text);
  throw new Error(`“${text}” is not a whole number`);
}
