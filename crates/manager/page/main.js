// Opens the view that the address names, keeps it fresh, and handles the header and the keys.

import { get, isPassing, Refusal, renewSession, standIn, token, tryNextManager } from "./api.js";
import { fixture, h, show } from "./dom.js";
import { printable, sentence } from "./format.js";
import { card, empty, href, quiet } from "./parts.js";
import { follow } from "./views/follow.js";
import { job } from "./views/job.js";
import { jobs } from "./views/jobs.js";
import { node } from "./views/node.js";
import { nodes } from "./views/nodes.js";
import { overview } from "./views/overview.js";
import { queues } from "./views/queues.js";
import { signIn } from "./views/sign-in.js";

const REFRESH_MS = 1500;
/** A slow answer earns the manager a rest of this many times its length, up to a point. */
const REST_PER_WORK = 5;
const LONGEST_REST_MS = 5000;
/** An answer that takes longer is worth a banner. */
const SLOW_MS = 3000;
const SESSION_MS = 30_000;
const THEME_KEY = "creel.theme.v1";

/** Each builds its view, and gives the function that refreshes it. A `/` stands for a subject.
 * @type {Map<string, (view: View) => () => Promise<void>>} */
const VIEWS = new Map(Object.entries({ "": overview, jobs, "jobs/": job, queues, nodes, "nodes/": node, follow }));

const [main, outage] = [fixture("main"), fixture("#outage")];
let leaving = new AbortController();
/** How far each entry of the history was scrolled, and which one is shown. @type {Map<unknown, number>} */
const places = new Map();
let entry = history.state;

/** Gives how far the view that comes next was scrolled when it was last left. */
function leave() {
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  places.set(entry, scrollY);
  history.replaceState((entry = history.state ?? Math.random()), "");
  return places.get(entry);
}

async function open() {
  let place = leave();
  const { signal } = leaving;
  const [, section, subject, search] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${section}` ? "page" : null;
  }
  main.replaceChildren();
  let [wake, isStale, renewed] = [() => {}, false, -Infinity];
  let refresh;
  while (!signal.aborted) {
    const began = performance.now();
    const alarm = setTimeout(() => signal.aborted || !outage.hidden || warn("The manager is slow to answer."), SLOW_MS);
    let rest = REFRESH_MS;
    isStale = false;
    try {
      if (began - renewed > SESSION_MS) {
        await renewSession(signal);
        renewed = began;
      }
      refresh ??= await build(section, subject, search, signal, () => {
        isStale = true;
        wake();
      });
      if (!document.hidden) await refresh();
      if (place) scrollTo(0, place);
      [outage.hidden, place] = [true, 0];
      show(fixture("#manager"), standIn() && quiet(`Now served by ${standIn()}`));
      rest = Math.min(Math.max(rest, REST_PER_WORK * (performance.now() - began)), LONGEST_REST_MS);
    } catch (error) {
      if (signal.aborted || !survive(/** @type {Error} */ (error))) return;
    } finally {
      clearTimeout(alarm);
    }
    if (isStale) continue;
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, rest);
    });
  }
}

/** @param {string} section @param {string} subject @param {string} search @param {AbortSignal} signal @param {() => void} wake */
async function build(section, subject, search, signal, wake) {
  /** @type {Api["Cluster"]} */
  const cluster = await get(signal, ["cluster"]);
  showUser(cluster.user);
  show(fixture("#version"), `Creel ${cluster.version}`);
  const create = VIEWS.get(subject ? `${section}/` : section);
  if (!create) throw new Refusal(404, "there is no such view");
  const query = Object.fromEntries(new URLSearchParams(search));
  const name = decodeURIComponent(subject);
  document.onvisibilitychange = wake;
  return create({
    root: main,
    subject: name,
    cluster,
    query,
    signal,
    title: (text) => (document.title = `${printable(text)} · Creel`),
    refine(change = {}) {
      history.replaceState(entry, "", href(name ? [section, name] : [section], Object.assign(query, change)));
      wake();
    },
  });
}

/** @param {string} [user] */
function showUser(user) {
  show(fixture("#who"), user, token.get() && h("button", { class: "plain", onclick: () => askForToken() }, "Sign out"));
}

/** @param {string} [refusal] */
function askForToken(refusal) {
  leave();
  const form = signIn(token.get() && refusal, open);
  token.forget();
  showUser();
  outage.hidden = true;
  main.replaceChildren(form);
  main.querySelector("input")?.focus();
}

/** @param {string} text */
function warn(text) {
  show(outage, text, " What you see may be out of date. Trying again…");
  outage.hidden = false;
}

/** Shows what went wrong, and says whether to keep trying. @param {Error} error */
function survive(error) {
  const status = error instanceof Refusal ? error.status : 0;
  if (isPassing(error)) {
    warn(status === 503 && /standby/.test(error.message) ? "This manager stands by." : sentence(error.message));
    if (status !== 429) tryNextManager();
    return true;
  }
  leaving.abort();
  outage.hidden = true;
  if (status === 401 || status === 403) {
    askForToken(error.message);
  } else if (status || error instanceof URIError) {
    const why = status > 400 ? sentence(error.message) : "This address is not one of the page’s.";
    main.replaceChildren(card("Nothing here", null, empty(why)));
  } else {
    main.replaceChildren(
      card("The page has failed", null, empty("Load it again. The browser’s console has the error.")),
    );
    reportError(error);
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
history.scrollRestoration = "manual";
showUser();
addEventListener("keydown", onKey);
addEventListener("hashchange", open);
open();
