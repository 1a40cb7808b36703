// The newest jobs that match a search.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { counted, jobNumber, memoryOrDash, moment, ran, waited } from "../format.js";
import { badge, card, empty, filters, jobLink, link, quiet, table } from "../parts.js";

const STATES = ["waiting", "running", "succeeded", "failed", "killed"];
const PAGE = 100;
const MOST_SHOWN = 500;

/** @param {View} view */
export function jobs(view) {
  view.title("Jobs");
  const results = h("div", "");
  view.root.append(filters(view, "Name, user, queue or id", STATES, "limit"), results);
  return async () => {
    const { search, state, user, queue } = view.query;
    const limit = Math.min(Number(view.query.limit) || PAGE, MOST_SHOWN);
    /** @type {Api["Job"][]} */
    const found = (await get(view.signal, ["jobs"], { search, state, user, queue, limit: limit + 1 })).reverse();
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
      card("Jobs", count, found.length ? rows(found.slice(0, limit)) : empty(none), hasMore && h("div", "row", more)),
    );
  };
}

/** @param {Api["Job"][]} found */
function rows(found) {
  return table(found, [
    ["Id", "figure minor", (job) => quiet(jobNumber(job))],
    ["Name", "grows", jobLink],
    ["State", "", (job) => h("span", "row", badge(job.state), job.trouble && badge(job.trouble, "critical"))],
    ["User", "minor", (job) => link(job.user, ["jobs"], { user: job.user })],
    ["Queue", "minor", (job) => link(job.queue, ["jobs"], { queue: job.queue })],
    ["Submitted", "figure minor", (job) => moment(job.submitted_ms)],
    ["Waited", "figure minor", waited],
    ["Ran", "figure", ran],
    ["Used", "figure minor", (job) => memoryOrDash(job.used_mb)],
    ["Granted", "figure minor", (job) => memoryOrDash(job.running.memory_mb)],
    ["Held", "figure minor", (job) => memoryOrDash(job.held.memory_mb)],
  ]);
}
