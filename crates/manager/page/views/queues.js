// The tree of queues, with what each is guaranteed, uses, borrows and holds.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { counted, memory, memoryOrDash, memoryTime, size } from "../format.js";
import { badge, bar, card, legend, link, prose, table } from "../parts.js";

/** @typedef {"memory_mb" | "millicores"} Kind */
/** @type {Kind[]} */
const KINDS = ["memory_mb", "millicores"];

/** @param {Api["Queue"]} queue @param {Kind} kind */
const borrowed = ({ running, guarantee }, kind) => Math.max(0, running[kind] - guarantee[kind]);

/** @param {number} millicores */
const cores = (millicores) => counted(millicores / 1000, "core");

/** @param {{ memory_mb: number, millicores: number }} resources */
function amount({ memory_mb, millicores }) {
  const parts = [memory_mb && memory(memory_mb), millicores && cores(millicores)].filter(Boolean);
  return parts.length ? h("span", "amounts", ...parts.map((part) => h("span", "", part))) : "–";
}

/** @param {View} view */
export function queues(view) {
  view.title("Queues");
  const key = () =>
    legend([
      ["used", "Within its guarantee"],
      ["heap", "Borrowed"],
      ["held", "Held"],
      ["free", "Guaranteed, unclaimed"],
    ]);
  const help = "The upper bar is memory, and the lower one cores. Held room is kept empty for a job that waits.";
  return async () => {
    /** @type {Api["Queue"][]} */
    const all = await get(view.signal, ["queues"]);
    /** @param {Kind} kind */
    const widest = (kind) =>
      Math.max(...all.map((it) => Math.max(it.guarantee[kind], it.running[kind] + it.held_idle[kind])));
    const scales = KINDS.map(widest);
    const rows = table(all, [
      ["Queue", "plain", name],
      [
        "Share",
        "gauge grows",
        (queue) => h("span", "bars", ...KINDS.map((kind, at) => share(queue, kind, scales[at]))),
      ],
      ["Guarantee", "figure", (queue) => amount(queue.guarantee)],
      ["Maximum", "figure", (queue) => amount(queue.maximum)],
      ["Granted", "figure", (queue) => amount(queue.running)],
      [
        "Borrowed",
        "figure",
        (it) => amount({ memory_mb: borrowed(it, "memory_mb"), millicores: borrowed(it, "millicores") }),
      ],
      ["Held", "figure", (queue) => memoryOrDash(queue.held_idle.memory_mb)],
      ["Held so far", "figure", (queue) => memoryTime(queue.held_idle_mb_s)],
      ["Running", "figure", (queue) => count(queue, "running", queue.running_jobs)],
      ["Waiting", "figure", (queue) => count(queue, "waiting", queue.waiting_jobs)],
    ]);
    show(view.root, card("Queues", key(), rows, prose(help, "quiet")));
  };
}

/** @param {Api["Queue"]} queue */
function name({ path, is_leaf, stopped, waiting_jobs, running, guarantee }) {
  const steps = path.split(".");
  const attributes = { class: `row ${is_leaf ? "" : "parent"}`, style: `padding-left: ${steps.length - 1}em` };
  const isShort = is_leaf && waiting_jobs > 0 && KINDS.every((kind) => running[kind] < guarantee[kind]);
  const title = `Jobs wait, and it has ${size(running)} of its ${size(guarantee)}`;
  const short = isShort && h("span", { title }, badge("waits below guarantee", "warning"));
  return h("span", attributes, link(steps.at(-1), ["jobs"], { queue: path }), stopped && badge("stopped"), short);
}

/** @param {Api["Queue"]} queue @param {string} state @param {number} jobs */
const count = ({ path }, state, jobs) =>
  jobs ? link(jobs.toLocaleString("en"), ["jobs"], { queue: path, state }) : "–";

/** @param {Api["Queue"]} queue @param {Kind} kind @param {number} widest */
function share(queue, kind, widest) {
  const [granted, held, guarantee] = [queue.running, queue.held_idle, queue.guarantee].map((it) => it[kind]);
  const words = kind === "memory_mb" ? memory : cores;
  return bar(`${words(granted)} granted, of a guarantee of ${words(guarantee)}`, [
    ["used", granted - borrowed(queue, kind)],
    ["heap", borrowed(queue, kind)],
    ["held", held],
    ["free", guarantee - granted - held],
    ["gap", widest - Math.max(guarantee, granted + held)],
  ]);
}
