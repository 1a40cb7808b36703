// Who has the memory, who waits, why, and until when.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { counted, jobNumber, memory, now, number, ran, span } from "../format.js";
import {
  badge,
  bar,
  card,
  empty,
  href,
  jobLink,
  link,
  memoryBar,
  memoryPanel,
  outlook,
  outOf,
  prose,
  quiet,
  table,
  tally,
  total,
} from "../parts.js";

/** Beyond this, tiles are too small for words. */
const MOST_LABELLED_TILES = 36;
/** Later jobs in a list get only their reason and their start. */
const TOLD_IN_FULL = 4;

/** @param {Record<string, number>} counts */
const sum = (counts) => Object.values(counts).reduce((all, count) => all + count, 0);

/** @param {View} view */
export function overview(view) {
  view.title("Overview");
  return async () => {
    /** @type {Api["Overview"]} */
    const all = await get(view.signal, ["overview"]);
    const stories = h("div", "stack", waiting(all.waiting), all.trouble.total > 0 && trouble(all.trouble));
    show(view.root, cluster(all), h("div", "columns", stories, running(all)));
  };
}

/** @param {Api["Overview"]} all */
function cluster(all) {
  if (!all.map.length) return card("Memory", null, empty("No node has joined yet. Start one with `creel agent`."));
  const cores = `${number(all.granted_millicores / 1000)} of ${counted(all.millicores / 1000, "core")} granted`;
  const perTile = sum(all.map[0].nodes);
  const isDense = all.map.length > MOST_LABELLED_TILES;
  const tiles = all.map.map((group, index) => tile(group, index * perTile, isDense));
  return card(
    "Memory",
    `${memory(total(all.memory))} on ${counted(sum(all.nodes), "node")} · ${cores}`,
    memoryPanel(all.memory),
    h("div", `map ${isDense ? "dense" : ""}`, ...tiles),
    (isDense || all.nodes.ready !== sum(all.nodes)) &&
      h(
        "div",
        "heading",
        tally(all.nodes, (state) => href(["nodes"], { state })),
        perTile > 1 && quiet(`Each tile is ${perTile} nodes`),
      ),
  );
}

/** @param {Api["NodeGroup"]} group @param {number} skip @param {boolean} isDense */
function tile({ first, last, nodes, memory: split, held_for }, skip, isDense) {
  const name = first === last ? first : `${first} to ${last}`;
  const unready = Object.keys(nodes).find((state) => state !== "ready");
  const note = unready ?? (held_for ? `held for ${held_for.name}` : `${memory(split.free_mb)} free`);
  const target = first === last ? href(["nodes", first]) : href(["nodes"], { skip });
  return h(
    "a",
    { href: target, class: `tile ${held_for ? "is-held" : ""} ${unready ? "is-unready" : ""}` },
    !isDense && h("span", "heading", h("b", { title: name }, name), quiet(memory(total(split)))),
    memoryBar(split, `${name}: ${note}`),
    !isDense && h("span", "note", note),
  );
}

/** @param {Api["Job"]} job @param {Api["Why"]} why @param {HTMLElement} label @param {string} age @param {number} place */
function story(job, why, label, age, place) {
  const heading = h(
    "div",
    "heading",
    h("span", "row", jobLink(job), label),
    quiet(`${job.user} · ${job.queue} · ${age}`),
  );
  const words = place < TOLD_IN_FULL ? [prose(why.message, "clamped"), prose(why.remedy, "quiet clamped")] : [];
  return h("article", "", heading, outlook(why), ...words);
}

/** @param {Api["Shortlist"]} list */
function waiting({ total: count, first }) {
  const stories = first.map(({ job, why }, place) =>
    story(job, why, badge(why.reason, "waiting"), span(now() - job.submitted_ms), place),
  );
  const all = count > 0 && link(outOf(first.length, count, "job"), ["jobs"], { state: "waiting" });
  return card("Waiting", all, ...(count ? stories : [empty("Nothing is waiting.")]));
}

/** @param {Api["Shortlist"]} list */
function trouble({ total: count, first }) {
  const stories = first.map(({ job, why }, place) => {
    const age = job.finished_ms ? `failed ${span(now() - job.finished_ms)} ago` : job.state;
    const [worst] = why.findings.filter((finding) => finding.severity !== "info");
    const told =
      worst && !job.finished_ms ? { ...why, message: worst.message, remedy: worst.fix, expected_start_ms: null } : why;
    return story(job, told, badge(worst?.code ?? why.reason, worst?.severity ?? "failed"), age, place);
  });
  return card("In trouble", link(outOf(first.length, count, "job"), ["jobs"], { state: "in trouble" }), ...stories);
}

/** @param {Api["Overview"]} all */
function running({ running: jobs, jobs: counts }) {
  if (!jobs.length) return card("Running", null, empty("Nothing is running. Try `creel run -- sleep 60`."));
  const most = Math.max(...jobs.map((job) => job.running.memory_mb));
  /** @param {Api["Job"]} job */
  const use = ({ used_mb: used, running: { memory_mb: granted } }) =>
    bar(`Uses ${memory(used)} of ${memory(granted)}`, [
      ["used", Math.min(used, granted)],
      ["unused", granted - used],
      ["gap", most - granted],
    ]);
  const rows = table(jobs, [
    [
      "Job",
      "grows plain",
      (job) => h("div", "", jobLink(job), h("small", "quiet", `job ${jobNumber(job)} · ${job.user} · ${job.queue}`)),
    ],
    ["Memory", "gauge", use],
    ["Used", "figure", (job) => memory(job.used_mb)],
    ["Granted", "figure", (job) => memory(job.running.memory_mb)],
    ["For", "figure", ran],
  ]);
  return card("Running", link(outOf(jobs.length, counts.running, "job"), ["jobs"], { state: "running" }), rows);
}
