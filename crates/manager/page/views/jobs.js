// The newest jobs that match a search.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { counted, jobNumber, memoryOrDash, moment, number, ran, waited } from "../format.js";
import { badge, card, empty, filters, jobLink, link, quiet, stateIn, table } from "../parts.js";

const TROUBLE = "in trouble";
const STATES = ["waiting", "running", "succeeded", "failed", "killed", TROUBLE];
const PAGE = 100;
const MOST_SHOWN = 500;

/** @param {View} view */
export function jobs(view) {
  view.title("Jobs");
  const results = h("div", "");
  view.root.append(filters(view, "Name, user, queue or id", STATES, "limit"), results);
  return async () => {
    const [{ search, user, queue }, state] = [view.query, stateIn(view, STATES)];
    const limit = Math.min(Math.max(Math.floor(Number(view.query.limit)) || 0, PAGE), MOST_SHOWN);
    const filter = { search, user, queue, ...(state === TROUBLE ? { trouble: true } : { state }) };
    /** @type {Api["SizedJob"][]} */
    const found = (await get(view.signal, ["jobs"], { ...filter, limit: limit + 1 })).reverse();
    const scope = Object.entries({ user, queue }).map(
      ([key, value]) =>
        value &&
        h(
          "button",
          { class: "chip", title: "Remove this filter", onclick: () => view.refine({ [key]: "" }) },
          `${key} ${value} ×`,
        ),
    );
    const hasMore = found.length > limit;
    const more =
      limit < MOST_SHOWN
        ? h("button", { onclick: () => view.refine({ limit: `${limit + PAGE}` }) }, "Show more")
        : quiet("Search to reach older jobs.");
    const none =
      search || state || user || queue
        ? "No job matches."
        : "No job has been submitted yet. Try `creel run -- sleep 60`.";
    const count = h("span", "row", ...scope, hasMore ? `the newest ${limit}` : counted(found.length, "job"));
    show(
      results,
      card(
        "Jobs",
        count,
        found.length ? rows(view, found.slice(0, limit)) : empty(none),
        hasMore && h("div", "row", more),
      ),
    );
  };
}

/** @param {Api["SizedJob"]} job */
function state({ state, paused, trouble, progress, copies, waits_for }) {
  const isSweeping = progress && copies > 1 && state === "running";
  return h(
    "span",
    "row",
    badge(state),
    paused && badge("paused"),
    trouble && badge(trouble, "critical"),
    waits_for > 0 && state === "waiting" && quiet(`for ${counted(waits_for, "job")}`),
    isSweeping && quiet(`${number(progress.succeeded + progress.failed)} of ${number(copies)} ended`),
  );
}

/** @param {View} view @param {Api["SizedJob"][]} found */
function rows(view, found) {
  /** @param {"user" | "queue"} key @returns {(job: Api["Job"]) => HTMLElement} */
  const narrowBy = (key) => (job) => link(job[key], ["jobs"], { ...view.query, limit: "", [key]: job[key] });
  return table(found, [
    ["Id", "figure plain", (job) => quiet(jobNumber(job))],
    ["Name", "grows plain", jobLink],
    ["State", "plain", state],
    ["User", "", narrowBy("user")],
    ["Queue", "", narrowBy("queue")],
    ["Submitted", "figure", (job) => moment(job.submitted_ms)],
    ["Waited", "figure", waited],
    ["Ran", "figure", ran],
    ["Used", "figure", (job) => memoryOrDash(job.used_mb)],
    ["Granted", "figure", (job) => memoryOrDash(job.running.memory_mb)],
    ["Held", "figure", (job) => memoryOrDash(job.held_idle.memory_mb)],
  ]);
}
