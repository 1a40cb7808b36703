// A job's charts: the container that matters against its limit, all containers together, and GC.

import { drawChart } from "../chart.js";
import { h, show } from "../dom.js";
import { memory, roleOf, sentence, span } from "../format.js";
import { card, legend, prose } from "../parts.js";

/** @param {string} title */
function panel(title) {
  const [key, frame, words] = [h("span", ""), h("div", "chart"), h("div", "")];
  return { key, frame, words, element: card(title, key, frame, words) };
}

/** @param {Api["SizedContainer"]} container */
function caption(container) {
  const { usage, resources, end, failed } = container;
  const heap = usage?.jvm
    ? `, and its heap at ${memory(usage.jvm.peak_heap_mb)} of ${memory(usage.jvm.max_heap_mb)}`
    : "";
  const peak = `peaked at ${memory(usage?.peak_memory_mb ?? 0)} of its ${memory(resources.memory_mb)}${heap}`;
  const story = failed ? `${end}. As far as was seen, it ${peak}` : peak;
  return prose(sentence(`${roleOf(container)} on ${container.node} ${story}`), "quiet");
}

/** @param {View} view */
export function chartsPart(view) {
  const one = panel("Memory");
  const all = panel("All containers");
  const gc = panel("Garbage collection");
  const element = h("div", "pair", one.element, all.element, gc.element);
  let drawn = "";
  /** @param {Api["JobDetail"]} detail @param {Api["SizedContainer"] | undefined} chosen */
  async function update({ timeline, history, notable }, chosen) {
    const [last, container] = [timeline.at(-1), [chosen, ...notable].find((it) => it?.usage?.peak_memory_mb)];
    const hasHeap = timeline.some((sample) => sample.heap_mb);
    one.element.hidden = !container;
    all.element.hidden = timeline.length < 2 || history.length < 2;
    gc.element.hidden = timeline.length < 2 || !hasHeap;
    element.hidden = [one, all, gc].every((it) => it.element.hidden);
    const wanted = [last?.at_ms, container?.id, container?.end].join();
    if (drawn === wanted) return;
    /** @type {[string, string][]} */
    const heap = hasHeap ? [["heap", "Heap"]] : [];
    show(one.key, legend([["used", "Used"], ...heap, ["limit", "Limit"]]));
    show(one.words, container && caption(container));
    show(all.key, legend([["unused", "Granted"], ["used", "Used"], ...heap]));
    show(gc.key, `${span(last?.gc_ms ?? 0)} in all; 100% is one JVM doing nothing else`);
    await Promise.all([
      container && drawChart(view, { kind: "container", container: container.id }, one.frame),
      all.element.hidden || drawChart(view, { kind: "memory" }, all.frame),
      gc.element.hidden || drawChart(view, { kind: "gc" }, gc.frame),
    ]);
    drawn = wanted;
  }
  return { element, update };
}
