// A job's output, and the choice of whose and which.

import { onManager } from "../api.js";
import { h, show } from "../dom.js";
import { roleOf } from "../format.js";
import { followLogs } from "../logs.js";
import { card, choice } from "../parts.js";
import { KEPT } from "../screen.js";

const TAIL_BYTES = 32 << 10;
/** With more containers than this, they are read one at a time. */
const MOST_TOGETHER = 100;
const EVERY = "all";
const FILES = { "": "stdout and stderr", stdout: "stdout", stderr: "stderr" };

/** Those that failed come first. @param {Api["JobDetail"]} detail */
export const knownContainers = ({ notable, history }) =>
  new Map([...notable.filter((it) => it.failed), ...history, ...notable].map((it) => [it.id, it]));

/** As YARN names it. @param {Api["Job"]} job @param {string} id */
function yarnName({ application_id }, id) {
  const [, attempt, epoch, number] = id.split(".");
  const parts = [`e${epoch.padStart(2, "0")}`, application_id.slice("application_".length), attempt.padStart(2, "0")];
  return ["container", ...parts, number.padStart(6, "0")].join("_");
}

/** @param {View} view */
export function outputPart(view) {
  const screen = h("pre", { class: "logs", tabindex: 0, role: "log", "aria-live": "off" });
  const [containerChoice, fileChoice, links] = [
    h("span", ""),
    choice("Stream", FILES, view.query.file),
    h("span", "row"),
  ];
  containerChoice.oninput = ({ target }) => view.refine({ container: /** @type {HTMLSelectElement} */ (target).value });
  fileChoice.oninput = () => view.refine({ file: fileChoice.value });
  const element = card("Output", h("span", "row", containerChoice, fileChoice, links), screen);
  /** @type {{ key: string, stop: AbortController, again: number } | undefined} */
  let following;
  /** @type {Map<string, Api["SizedContainer"]>} */
  let known = new Map();
  function stop() {
    following?.stop.abort();
    following = undefined;
  }
  view.signal.addEventListener("abort", stop);
  // A browser opens only six connections to one server, so a hidden tab gives its own back.
  document.addEventListener("visibilitychange", () => document.hidden && stop(), { signal: view.signal });

  /** @param {Api["JobDetail"]} detail */
  function update(detail) {
    known = knownContainers(detail);
    const writers = [...known.values()].filter((it) => it.has_output);
    const areFew = detail.history.length <= MOST_TOGETHER;
    const failed = known.size > 1 ? writers.find((it) => it.failed)?.id : undefined;
    const shown = view.query.container || failed || (areFew ? EVERY : writers[0]?.id);
    const container = shown === EVERY ? undefined : shown;
    const file = fileChoice.value || undefined;
    const names = writers.map((it) => [it.id, `${roleOf(it)} on ${it.node}${it.failed ? ", failed" : ""}`]);
    const named = container && !writers.some((it) => it.id === container) ? [[container, container]] : [];
    const options = Object.fromEntries([
      ...(areFew || !container ? [[EVERY, "every container"]] : []),
      ...named,
      ...names,
    ]);
    show(containerChoice, choice("Container", options, container ?? EVERY));
    /** @type {HTMLSelectElement} */ (containerChoice.firstChild).value = container ?? EVERY;
    /** @param {string} id @param {string} name @param {string} [text] */
    function wholeFile(id, name, text = "Open the whole file") {
      const href = onManager(["node", "containerlogs", yarnName(detail, id), detail.user, name]);
      return h("a", { href, target: "_blank", rel: "noopener" }, text);
    }
    const only = container ?? (writers.length === 1 && writers[0].id);
    show(
      links,
      ...(only && detail.rights.read ? ["stdout", "stderr"].map((it) => wholeFile(only, it, `${it} ↗`)) : []),
    );

    // A manager that has changed, or a node that is back, may have what the last try lacked.
    const key = [container, file, onManager([])].join();
    if (following?.key === key && performance.now() < following.again) return;
    stop();
    const started = (following = { key, stop: new AbortController(), again: Infinity });
    const tail = Math.floor(Math.min(TAIL_BYTES, KEPT.characters / 3 / (container ? 1 : writers.length)));
    /** @param {string} id */
    function nameOf(id) {
      const found = known.get(id);
      return found && roleOf(found);
    }
    followLogs(
      screen,
      { job: view.subject, filter: { container, file, tail }, nameOf, wholeFile },
      started.stop.signal,
    ).then((pause) => (started.again = performance.now() + pause));
  }
  return { element, update };
}
