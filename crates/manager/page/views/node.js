// One node: its health, holds and containers.

import { get, post } from "../api.js";
import { confirmed } from "../dialogs.js";
import { h, show } from "../dom.js";
import { counted, memory, memoryOrDash, moment, number, ran, roleOf, sentence, size } from "../format.js";
import {
  activity,
  badge,
  card,
  empty,
  facts,
  jobLink,
  memoryPanel,
  nodeState,
  outlook,
  prose,
  table,
} from "../parts.js";

/** @param {View} view */
export function node(view) {
  view.title(view.subject);
  /** Names never change, so each job is asked for once. @type {Map<string, Api["Job"]>} */
  const jobs = new Map();
  /** @param {string} id */
  const named = (id) => jobLink(jobs.get(id) ?? { id, name: id });
  /** @param {Api["Container"]} container */
  const jobOf = ({ id }) => id.split(/\D/)[0];
  return async () => {
    /** @type {Api["NodeDetail"]} */
    const detail = await get(view.signal, ["nodes", view.subject]);
    const { holds, running_containers: containers, lost_jobs: lost } = detail;
    const unknown = new Set([...holds.map((hold) => hold.job), ...containers.map(jobOf)].filter((id) => !jobs.has(id)));
    await Promise.all([...unknown].map(async (id) => jobs.set(id, await get(view.signal, ["jobs", id], { limit: 1 }))));
    /** @type {Api["Why"] | undefined} */
    const why = holds[0] && (await get(view.signal, ["jobs", holds[0].job, "why"]));
    const held = table(holds, [
      ["For", "grows plain", (hold) => named(hold.job)],
      ["Waits for", "figure", (hold) => size(hold.held)],
      ["Held", "figure", (hold) => size(hold.idle)],
    ]);
    const running = table(containers, [
      ["Job", "grows plain", (it) => named(jobOf(it))],
      ["Role", "plain", roleOf],
      ["State", "plain", (it) => (detail.state === "disconnected" ? badge("unknown", "warning") : activity(it))],
      ["Used", "figure", (it) => memoryOrDash(it.usage?.memory_mb ?? 0)],
      ["Granted", "figure", (it) => memory(it.resources.memory_mb)],
      ["Cores", "figure", (it) => number(it.resources.millicores / 1000)],
      ["For", "figure", ran],
    ]);
    show(
      view.root,
      h(
        "div",
        "heading title",
        h("span", "row", h("h1", "", detail.name), ...nodeState(detail)),
        view.cluster.admin && action(view, detail),
      ),
      health(detail),
      why && card("Holds", null, held, outlook(why)),
      card(
        "Containers",
        counted(containers.length, "container"),
        containers.length
          ? running
          : empty(detail.state === "lost" ? "What ran here was given up." : "Nothing runs here."),
      ),
      lost.length > 0 && card("Jobs that lost work here", null, table(lost, [["Job", "grows plain", jobLink]])),
    );
  };
}

/** @param {View} view @param {Api["ListedNode"]} node */
function action(view, { name, state, draining }) {
  /** @param {string} verb */
  const send = (verb) => () => post(["nodes", name, verb]).then(() => view.refine());
  const drain = () =>
    confirmed("Drain", `Drain ${name}?`, "It takes no new work, and what runs there may finish.", send("drain"));
  const ending = draining ? "That ends its drain: it" : "It";
  const resume = () =>
    confirmed(
      "Resume",
      `Resume ${name}?`,
      `${ending} takes work again whenever it is connected and healthy.`,
      send("resume"),
    );
  return h("span", "row", (draining || state === "unhealthy") && resume(), !draining && drain());
}

/** @param {Api["ListedNode"]} node */
function health(node) {
  const figures = facts({
    Size: size(node.capacity),
    Granted: size(node.running),
    "Drained by": node.drain_deadline_ms && moment(node.drain_deadline_ms),
    Host: node.host,
    Rack: node.rack,
    Labels: node.labels.join(", "),
    "Limits kept by": node.enforcement,
    Images: node.capabilities.includes("images") ? "yes" : "no",
    Lacks: node.lacks.join(", "),
  });
  return card(
    "Memory and health",
    null,
    node.problem && prose(sentence(node.problem), "refusal"),
    memoryPanel(node.memory),
    figures,
  );
}
