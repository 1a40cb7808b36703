// What the viewer may do with a job.

import { onManager, post } from "../api.js";
import { confirmed } from "../dialogs.js";
import { h } from "../dom.js";
import { memory, parseMemory, parseSpan, parseWhole, span } from "../format.js";
import { href } from "../parts.js";

/** @param {View} view @param {Api["JobDetail"]} job */
export function actions(view, job) {
  const [isLive, { read, manage, own }] = [!job.finished_ms, job.rights];
  /** @param {string} verb */
  const send = (verb) => () => post(["jobs", job.id, verb]).then(() => view.refine());
  const ownPage = { class: "button", href: onManager(["proxy", job.id, ""]), target: "_blank", rel: "noopener" };
  const steering = () => [
    confirmed("Change", `Change ${job.name}`, "Only what you alter is changed.", change, settings(job)),
    job.paused
      ? confirmed("Resume", `Resume ${job.name}?`, "It may start containers again.", send("resume"))
      : confirmed("Pause", `Pause ${job.name}?`, "It starts nothing more. What runs goes on.", send("pause")),
    confirmed("Kill", `Kill ${job.name}?`, "Its containers are stopped, and it does not run again.", send("kill")),
  ];
  /** @param {object} answers */
  const change = (answers) => post(["jobs", job.id], answers, "PATCH").then(() => view.refine());
  return h(
    "span",
    "row",
    isLive && read && job.tracking_url && h("a", ownPage, job.kind === "SPARK" ? "Spark UI ↗" : "Its own page ↗"),
    ...(isLive && manage ? steering() : []),
    !isLive && own && job.kind === "native" && rerun(job),
  );
}

/** @param {Api["Job"]} job */
function settings({ priority, queue, time_limit_ms: limit }) {
  return {
    priority: { label: "Priority", value: `${priority}`, parse: parseWhole },
    queue: { label: "Queue", value: queue, parse: String },
    time_limit_ms: { label: "Time limit", value: limit ? span(limit) : "", hint: "2h", parse: parseSpan },
  };
}

/** @param {Api["JobDetail"]} job */
function rerun(job) {
  const hasFailed = job.state !== "succeeded";
  const fields = {
    memory_mb: { label: "Memory", value: memory(job.resources.memory_mb), parse: parseMemory },
    ...settings(job),
    ...(hasFailed && job.copies > 1 && !job.gang && { failed: { label: "Only the copies that did not succeed" } }),
    ...(hasFailed && { dependents: { label: "And the jobs that failed for want of it" } }),
  };
  /** @param {object} answers */
  const act = async (answers) => (location.hash = href(["jobs", (await post(["jobs", job.id, "rerun"], answers)).id]));
  return confirmed("Run again", `Run ${job.name} again`, "A new job gets its command and environment.", act, fields);
}
