// The tree of queues, with what each is guaranteed, uses, borrows and holds.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { memory, memoryOrDash, memoryTime, size } from "../format.js";
import { badge, bar, card, legend, link, table } from "../parts.js";

/** @param {Api["Queue"]} queue */
const borrowed = ({ running, guarantee }) => Math.max(0, running.memory_mb - guarantee.memory_mb);

/** @param {Api["Resources"]} resources */
const amount = (resources) => h("span", { title: size(resources) }, memoryOrDash(resources.memory_mb));

/** @param {View} view */
export function queues(view) {
  view.title("Queues");
  const key = () =>
    legend([
      ["used", "Within its guarantee"],
      ["heap", "Borrowed"],
      ["held", "Held idle"],
      ["free", "Guaranteed, unclaimed"],
    ]);
  return async () => {
    /** @type {Api["Queue"][]} */
    const all = await get(view.signal, ["queues"]);
    const widest = Math.max(
      ...all.map((it) => Math.max(it.guarantee.memory_mb, it.running.memory_mb + it.held_idle.memory_mb)),
    );
    const rows = table(all, [
      ["Queue", "", name],
      ["Memory", "gauge grows minor", (queue) => share(queue, widest)],
      ["Guarantee", "figure", (queue) => amount(queue.guarantee)],
      ["Maximum", "figure minor", (queue) => amount(queue.maximum)],
      ["Granted", "figure", (queue) => amount(queue.running)],
      ["Borrowed", "figure minor", (queue) => memoryOrDash(borrowed(queue))],
      ["Held", "figure", (queue) => amount(queue.held)],
      ["Held idle", "figure minor", (queue) => memoryTime(queue.held_idle_mb_s)],
      ["Running", "figure minor", (queue) => count(queue, "running", queue.running_jobs)],
      ["Waiting", "figure minor", (queue) => count(queue, "waiting", queue.waiting_jobs)],
    ]);
    show(view.root, card("Queues", h("span", "minor", key()), rows));
  };
}

/** @param {Api["Queue"]} queue */
function name({ path, is_leaf, stopped }) {
  const steps = path.split(".");
  const attributes = { class: `row ${is_leaf ? "" : "parent"}`, style: `padding-left: ${steps.length - 1}em` };
  return h("span", attributes, link(steps.at(-1), ["jobs"], { queue: path }), stopped && badge("stopped"));
}

/** @param {Api["Queue"]} queue @param {string} state @param {number} jobs */
const count = ({ path }, state, jobs) =>
  jobs ? link(jobs.toLocaleString("en"), ["jobs"], { queue: path, state }) : "–";

/** @param {Api["Queue"]} queue @param {number} widest */
function share(queue, widest) {
  const [granted, held, guarantee] = [queue.running, queue.held_idle, queue.guarantee].map((it) => it.memory_mb);
  return bar(`${memory(granted)} granted, of a guarantee of ${memory(guarantee)}`, [
    ["used", granted - borrowed(queue)],
    ["heap", borrowed(queue)],
    ["held", held],
    ["free", guarantee - granted - held],
    ["gap", widest - Math.max(guarantee, granted + held)],
  ]);
}
