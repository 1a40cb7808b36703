// One job: why it is where it is, its findings, charts, containers and output.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import {
  counted,
  memory,
  memoryOrDash,
  memoryTime,
  moment,
  now,
  number,
  ran,
  roleOf,
  size,
  span,
  waited,
} from "../format.js";
import { activity, badge, bar, card, facts, legend, link, outlook, prose, quiet, table } from "../parts.js";
import { actions } from "./job-actions.js";
import { chartsPart } from "./job-charts.js";
import { knownContainers, outputPart } from "./job-output.js";

const CONTAINERS_A_PAGE = 200;
const MOST_CONTAINERS = 2000;
const MOST_STEPS = 30;

/** @param {View} view */
export function job(view) {
  const [summary, containers] = [h("div", "stack"), h("div", "stack")];
  const [charts, output] = [chartsPart(view), outputPart(view)];
  return async () => {
    const limit = Math.min(Math.max(Math.floor(Number(view.query.limit)) || 0, CONTAINERS_A_PAGE), MOST_CONTAINERS);
    /** @type {[Api["JobDetail"], Api["Why"]]} */
    const [detail, why] = await Promise.all([
      get(view.signal, ["jobs", view.subject], { limit }),
      get(view.signal, ["jobs", view.subject, "why"]),
    ]);
    view.title(detail.name);
    if (!summary.isConnected) view.root.append(summary, charts.element, containers, output.element);
    const name = [h("h1", "", detail.name), badge(detail.state), detail.paused && badge("paused")];
    show(
      summary,
      h("div", "heading title", h("span", "row", ...name, quiet(`job ${detail.id}`)), actions(view, detail)),
      status(detail, why),
      sweep(detail),
      steps(detail),
      why.findings.length > 0 && card("Findings", null, ...why.findings.map(finding)),
    );
    show(containers, detail.history.length > 0 && history(view, detail, limit, output.element));
    output.update(detail);
    await charts.update(detail, knownContainers(detail).get(view.query.container ?? ""));
  };
}

/** @param {Api["JobDetail"]} job @param {Api["Why"]} why */
function status(job, why) {
  const { sizing, image } = job;
  const blockers = why.blocked_by.map((id) => link(`job ${id}`, ["jobs", id]));
  const explanation = h(
    "div",
    "stack tight",
    outlook(why),
    prose(why.message),
    prose(why.remedy, "quiet"),
    blockers.length > 0 &&
      h("p", "row", quiet(why.reason.startsWith("dependency") ? "See:" : "In its way:"), ...blockers),
  );
  const figures = facts({
    User: link(job.user, ["jobs"], { user: job.user }),
    Queue: link(job.queue, ["jobs"], { queue: job.queue }),
    Kind: job.kind.toLowerCase() + (job.gang ? " gang" : ""),
    "Asks for": job.copies > 0 && `${job.copies} × ${size(job.resources)}`,
    Reserves: sizing && `${memory(sizing.reservation_mb)} of ${memory(sizing.request_mb)} each`,
    Heap: sizing?.heap_mb && memory(sizing.heap_mb),
    Priority: job.priority || null,
    Attempt: job.attempt > 1 && job.attempt,
    "Rerun of": job.rerun_of && link(`job ${job.rerun_of}`, ["jobs", job.rerun_of]),
    "Time limit": job.time_limit_ms ? span(job.time_limit_ms) : null,
    Submitted: moment(job.submitted_ms),
    Waited: waited(job),
    Ran: job.started_ms && ran(job),
    Held:
      job.held.memory_mb > 0 && `${memory(job.held_idle.memory_mb)} of the ${memory(job.held.memory_mb)} it waits for`,
    "Granted so far": job.granted_mb_s > 0 && memoryTime(job.granted_mb_s),
    "Used so far": job.used_mb_s > 0 && memoryTime(job.used_mb_s),
    "Saved so far": sizing && sizing.saved_mb_s > 0 && memoryTime(sizing.saved_mb_s),
    "Held so far": job.held_idle_mb_s > 0 && memoryTime(job.held_idle_mb_s),
    "Run again": sizing && sizing.stopped > 0 && `${sizing.stopped}, losing ${memoryTime(sizing.lost_mb_s)}`,
    Image:
      image &&
      h("span", { title: image.digest }, image.reference, image.digest && quiet(` ${image.digest.slice(7, 19)}`)),
    Command: job.command && h("code", "clamped", job.command.join(" ")),
  });
  return card("Status", h("code", "", why.reason), explanation, figures);
}

/** @param {Api["JobDetail"]} job */
function sweep({ progress, copies, max_running, failed_indices }) {
  if (!progress || copies < 2) return null;
  /** @type {[kind: string, state: keyof Api["Progress"]][]} */
  const parts = [
    ["good", "succeeded"],
    ["limit", "failed"],
    ["used", "running"],
    ["free", "waiting"],
    ["unavailable", "cancelled"],
  ];
  const present = parts.filter(([, state]) => progress[state]);
  return card(
    "Copies",
    max_running && `at most ${number(max_running)} at once`,
    bar(
      `${progress.succeeded} of ${copies} have succeeded`,
      present.map(([kind, state]) => [kind, progress[state]]),
    ),
    legend(present.map(([kind, state]) => [kind, state, number(progress[state])])),
    failed_indices && prose(`Failed: \`${failed_indices}\``, "clamped"),
  );
}

/** The jobs that it depends on, those that have not succeeded first. @param {Api["JobDetail"]} job */
function steps({ after, after_any, waits_for }) {
  const all = [
    ...after.map((it) => ({ ...it, need: "success" })),
    ...after_any.map((it) => ({ ...it, need: "any end" })),
  ];
  if (!all.length) return null;
  all.sort((a, b) => Number(a.state === "succeeded") - Number(b.state === "succeeded"));
  const rows = table(all.slice(0, MOST_STEPS), [
    ["Job", "grows plain", ({ id, name }) => link(`${name ?? "job"} (${id})`, ["jobs", id])],
    ["State", "plain", (it) => badge(it.state ?? "forgotten")],
    ["Needs", "", (it) => it.need],
  ]);
  return card("Depends on", `${counted(all.length, "job")}, ${number(waits_for)} still awaited`, rows);
}

/** @param {Api["Finding"]} finding */
function finding({ code, severity, message, evidence, fix }) {
  return h(
    "article",
    "",
    h("div", "row", badge(severity), h("b", "", code)),
    prose(message),
    prose(fix, "fix"),
    evidence.length > 0 && h("details", "", h("summary", "", "Evidence"), h("pre", "", evidence.join("\n"))),
  );
}

/** @param {View} view @param {Api["JobDetail"]} job @param {number} limit @param {HTMLElement} screen */
function history(view, job, limit, screen) {
  const end = job.finished_ms ?? now();
  /** @param {Api["Container"]} container */
  function life({ granted_ms: from, finished_ms }) {
    const to = Math.min(finished_ms ?? end, end);
    const label = `From ${moment(from)}${finished_ms ? ` to ${moment(finished_ms)}` : ""}`;
    return bar(label, [
      ["free", from - job.submitted_ms],
      [finished_ms ? "unused" : "used", Math.max(to - from, 1)],
      ["free", end - to],
    ]);
  }
  /** @param {string} container */
  function look(container) {
    view.refine({ container });
    screen.scrollIntoView({ block: "nearest" });
  }
  /** @param {Api["Container"]} container */
  const output = ({ id, has_output }) =>
    has_output && job.rights.read && h("button", { class: "plain", onclick: () => look(id) }, "Output");
  const more = h("button", { class: "plain", onclick: () => view.refine({ limit: `${limit * 2}` }) }, "Show more");
  const count =
    job.history.length < limit
      ? counted(job.history.length, "container")
      : h("span", "row", `those that failed, and the newest ${number(limit)}`, limit < MOST_CONTAINERS && more);
  /** @param {Api["SizedContainer"]} container */
  const granted = ({ reserved_mb, resources }) =>
    (reserved_mb ? `${memory(reserved_mb)} of ` : "") + memory(resources.memory_mb);
  /** @type {Api["SizedContainer"][]} */
  const containers = [...knownContainers(job).values()];
  const rows = table(containers, [
    ["Role", "plain", (it) => h("b", { title: it.id }, roleOf(it))],
    ["Node", "host", (it) => link(it.node, ["nodes", it.node])],
    ["Timeline", "gauge grows", life],
    ["Ran", "figure", ran],
    ["Peak", "figure", (it) => memoryOrDash(it.usage?.peak_memory_mb ?? 0)],
    [job.sizing ? "Reserved" : "Granted", "figure", granted],
    ["State", "wraps plain", (it) => (it.end ? h("span", it.failed ? "refusal" : "quiet", it.end) : activity(it))],
    ["", "plain", output],
  ]);
  return card("Containers", count, rows);
}
