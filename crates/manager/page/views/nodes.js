// The nodes that match a search, a page at a time.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { counted, memory, memoryOrDash, number } from "../format.js";
import { badge, card, empty, filters, link, memoryBar, nodeState, quiet, stateIn, table } from "../parts.js";

const STATES = ["ready", "held", "draining", "drained", "unhealthy", "disconnected", "lost"];
const PAGE = 100;

/** @param {View} view */
export function nodes(view) {
  view.title("Nodes");
  const results = h("div", "");
  view.root.append(filters(view, "Name, host, rack or label", STATES, "skip"), results);
  return async () => {
    const [{ search }, state] = [view.query, stateIn(view, STATES)];
    const skip = Math.max(Math.floor(Number(view.query.skip)) || 0, 0);
    /** @type {Api["NodePage"]} */
    const { total, nodes: found } = await get(view.signal, ["overview", "nodes"], { search, state, skip });
    /** @param {string} text @param {number} to */
    const turn = (text, to) => h("button", { class: "plain", onclick: () => view.refine({ skip: `${to}` }) }, text);
    const pager = h(
      "span",
      "row",
      found.length > 0 && found.length < total && `${number(skip + 1)} to ${number(skip + found.length)} of `,
      counted(total, "node"),
      skip > 0 && turn("Previous", Math.max(0, skip - PAGE)),
      skip + found.length < total && turn("Next", skip + found.length),
    );
    const none = search || state || skip ? "No node matches." : "No node has joined yet. Start one with `creel agent`.";
    show(results, card("Nodes", pager, found.length ? rows(found) : empty(none)));
  };
}

/** @param {Api["ListedNode"][]} found */
function rows(found) {
  return table(found, [
    ["Name", "host plain", (node) => link(node.name, ["nodes", node.name])],
    [
      "State",
      "plain",
      (node) =>
        h("span", { class: "row", title: node.problem }, ...nodeState(node), node.holds.length > 0 && badge("held")),
    ],
    ["Memory", "gauge grows", (node) => memoryBar(node.memory)],
    ["Used", "figure", (node) => memoryOrDash(node.used_mb)],
    ["Granted", "figure", (node) => memoryOrDash(node.running.memory_mb)],
    ["Held", "figure", (node) => memoryOrDash(node.memory.held_mb)],
    ["Size", "figure", (node) => memory(node.capacity.memory_mb)],
    [
      "Cores",
      "figure",
      (node) => `${number(node.running.millicores / 1000)} of ${number(node.capacity.millicores / 1000)}`,
    ],
    ["Containers", "figure", (node) => node.containers],
    ["Rack and labels", "host", (node) => quiet([node.rack, ...node.labels].join(", "))],
  ]);
}
