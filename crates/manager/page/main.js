// Opens the view that the address names, keeps it fresh, and handles the header and the keys.

import { get, Refusal, token } from "./api.js";
import { fixture, h, show } from "./dom.js";
import { printable, sentence } from "./format.js";
import { card, empty, href } from "./parts.js";
import { job } from "./views/job.js";
import { jobs } from "./views/jobs.js";
import { node } from "./views/node.js";
import { nodes } from "./views/nodes.js";
import { overview } from "./views/overview.js";
import { queues } from "./views/queues.js";
import { signIn } from "./views/sign-in.js";

const REFRESH_MS = 1500;
/** A slow answer earns the manager a rest of this many times its length. */
const REST_PER_WORK = 5;
const THEME_KEY = "creel.theme.v1";

/** Each builds its view, and gives the function that refreshes it. A `/` stands for a subject.
 * @type {Map<string, (view: View) => () => Promise<void>>} */
const VIEWS = new Map(Object.entries({ "": overview, jobs, "jobs/": job, queues, nodes, "nodes/": node }));

const [main, outage] = [fixture("main"), fixture("#outage")];
let leaving = new AbortController();

async function open() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [, section, subject, search] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${section}` ? "page" : null;
  }
  let [wake, isStale] = [() => {}, false];
  let refresh;
  while (!signal.aborted) {
    const began = performance.now();
    isStale = false;
    try {
      refresh ??= await build(section, subject, search, signal, () => {
        isStale = true;
        wake();
      });
      if (!document.hidden) await refresh();
      outage.hidden = true;
    } catch (error) {
      if (signal.aborted || !survive(/** @type {Error} */ (error))) return;
    }
    if (isStale) continue;
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, Math.max(REFRESH_MS, REST_PER_WORK * (performance.now() - began)));
    });
  }
}

/** @param {string} section @param {string} subject @param {string} search @param {AbortSignal} signal @param {() => void} wake */
async function build(section, subject, search, signal, wake) {
  /** @type {Api["Cluster"]} */
  const cluster = await get(signal, ["cluster"]);
  const signOut = () => (token.forget(), open());
  show(fixture("#who"), cluster.user, token.get() && h("button", { class: "plain", onclick: signOut }, "Sign out"));
  show(fixture("#version"), `Creel ${cluster.version}`);
  const create = VIEWS.get(subject ? `${section}/` : section);
  if (!create) throw new Refusal(404, "there is no such view");
  const query = Object.fromEntries(new URLSearchParams(search));
  const name = decodeURIComponent(subject);
  main.replaceChildren();
  scrollTo(0, 0);
  document.onvisibilitychange = wake;
  return create({
    root: main,
    subject: name,
    cluster,
    query,
    signal,
    title: (text) => (document.title = `${printable(text)} · Creel`),
    refine(change = {}) {
      history.replaceState(null, "", href(name ? [section, name] : [section], Object.assign(query, change)));
      wake();
    },
  });
}

/** Shows what went wrong, and says whether to keep trying. @param {Error} error */
function survive(error) {
  const status = error instanceof Refusal ? error.status : error instanceof URIError ? 400 : 0;
  const isPassing = status === 0 || status >= 500;
  outage.hidden = !isPassing;
  if (isPassing) {
    show(
      outage,
      status ? sentence(error.message) : "The manager does not answer.",
      " What you see may be out of date. Trying again…",
    );
    return true;
  }
  leaving.abort();
  if (status === 401 || status === 403) {
    show(fixture("#who"));
    main.replaceChildren(signIn(token.get() && error.message, open));
    token.forget();
    main.querySelector("input")?.focus();
  } else {
    main.replaceChildren(card("Nothing here", null, empty(sentence(error.message))));
  }
  return false;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping = event.target instanceof Element && event.target.closest("input, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    (fixture("main [type=search]") ?? fixture("#find input")).focus();
  } else {
    fixture(`[data-key="${CSS.escape(event.key)}"]`)?.click();
  }
}

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem(THEME_KEY) ?? "";
fixture("#theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.style.colorScheme = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
  localStorage.setItem(THEME_KEY, root.style.colorScheme);
};
fixture("#find").onsubmit = (event) => {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (fixture("#find input"));
  location.hash = href(["jobs"], { search: input.value });
  input.value = "";
  main.focus();
};
addEventListener("keydown", onKey);
addEventListener("hashchange", open);
open();
