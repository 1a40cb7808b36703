// One node: its health, holds and containers.

import { get, post } from "../api.js";
import { h, show } from "../dom.js";
import { counted, memory, memoryOrDash, number, ran, sentence, size } from "../format.js";
import { badge, card, confirmed, empty, facts, jobLink, memoryPanel, outlook, prose, table } from "../parts.js";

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
    const { holds, running_containers: containers } = detail;
    const unknown = new Set([...holds.map((hold) => hold.job), ...containers.map(jobOf)].filter((id) => !jobs.has(id)));
    await Promise.all([...unknown].map(async (id) => jobs.set(id, await get(view.signal, ["jobs", id], { limit: 1 }))));
    /** @type {Api["Why"] | undefined} */
    const why = holds[0] && (await get(view.signal, ["jobs", holds[0].job, "why"]));
    const held = table(holds, [
      ["For", "grows", (hold) => named(hold.job)],
      ["Needs", "figure", (hold) => size(hold.held)],
      ["Gathered", "figure", (hold) => size(hold.idle)],
    ]);
    const running = table(containers, [
      ["Job", "grows", (it) => named(jobOf(it))],
      ["Role", "minor", (it) => it.role],
      ["State", "minor", (it) => badge(it.usage?.activity ?? (it.started_ms ? "running" : "granted"))],
      ["Used", "figure", (it) => memoryOrDash(it.usage?.memory_mb ?? 0)],
      ["Granted", "figure", (it) => memory(it.resources.memory_mb)],
      ["Cores", "figure minor", (it) => number(it.resources.millicores / 1000)],
      ["For", "figure minor", ran],
    ]);
    show(
      view.root,
      h(
        "div",
        "heading title",
        h("span", "row", h("h1", "", detail.name), badge(detail.state)),
        view.cluster.admin && action(view, detail),
      ),
      health(detail),
      why && card("Holds", null, held, outlook(why)),
      card(
        "Containers",
        counted(containers.length, "container"),
        containers.length ? running : empty("Nothing runs here."),
      ),
    );
  };
}

/** @param {View} view @param {Api["Node"]} node */
function action(view, { name, state }) {
  /** @param {string} verb */
  const send = (verb) => () => post(["nodes", name, verb]).then(() => view.refine());
  if (state === "ready")
    return confirmed("Drain", `Drain ${name}?`, "It takes no new work, and what runs there may finish.", send("drain"));
  return (
    state !== "lost" && confirmed("Resume", `Resume ${name}?`, "It takes work again if it is healthy.", send("resume"))
  );
}

/** @param {Api["Node"]} node */
function health(node) {
  const figures = facts({
    Size: size(node.capacity),
    Granted: size(node.running),
    Host: node.host,
    Rack: node.rack,
    Labels: node.labels.join(", "),
    "Limits kept by": node.enforcement,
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
