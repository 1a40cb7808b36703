// Shows output as a terminal would, and keeps only the newest.

import { h } from "./dom.js";
import { printable } from "./format.js";

/** Older output is dropped beyond either, so that a chatty job cannot slow the page. */
export const KEPT = { characters: 300_000, runs: 1000 };
const PAINT_EVERY_MS = 100;
/** Colours, and what progress bars use to clear a line and to move or hide the cursor. */
// eslint-disable-next-line no-control-regex
const STYLING = /\x1b\[[\d;?]*[mKGAhl]/g;

/** What is left of a line whose carriage returns wrote over it. @param {string} line */
const overwritten = (line) => line.replace(STYLING, "").split("\r").findLast(Boolean) ?? "";

/** It stays at the end unless the reader has scrolled away. */
export class Screen {
  /** Runs of output from one file each. `open` is the last line, which may yet change.
   * @type {{ row: HTMLElement, body: HTMLElement, last: Text, open: string, unpainted: string }[]} */
  runs = [];
  timer = 0;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
    element.replaceChildren();
    element.classList.remove("is-cut");
  }

  /** @param {string} source @param {string} [title] */
  begin(source, title) {
    const last = new Text();
    const body = h("span", source ? "" : "remark", last);
    const row = h("span", "run", h("span", { class: "source", title }, source), body);
    this.runs.push({ row, body, last, open: "", unpainted: "" });
    if (this.runs.length > KEPT.runs) this.dropRun();
  }

  /** A word from the page, and not from the job. @param {string} text @param {HTMLElement} [link] */
  remark(text, link) {
    this.begin("");
    if (link) this.runs[this.runs.length - 1].body.append(" ", link);
    this.add(text);
  }

  /** @param {string} text */
  add(text) {
    const run = this.runs[this.runs.length - 1];
    if (run.unpainted.length + text.length > KEPT.characters) this.element.classList.add("is-cut");
    run.unpainted = (run.unpainted + text).slice(-KEPT.characters);
    this.timer ||= setTimeout(() => this.paint(), PAINT_EVERY_MS);
  }

  dropRun() {
    this.runs.shift()?.row.remove();
    this.element.classList.add("is-cut");
  }

  paint() {
    const { element } = this;
    const wasAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    for (const run of this.runs.filter((it) => it.unpainted)) {
      const lines = (run.open + run.unpainted).split("\n");
      const open = lines.pop() ?? "";
      if (lines.length) run.last.before(printable(`${lines.map(overwritten).join("\n")}\n`));
      run.open = open.slice(open.lastIndexOf("\r", open.length - 2) + 1 || 0).slice(-KEPT.characters / 2);
      run.last.data = printable(overwritten(open));
      run.unpainted = "";
      if (!run.row.isConnected) element.append(run.row);
    }
    for (let excess = element.textContent.length - KEPT.characters; excess > 0;) {
      const { row, body, last } = this.runs[0];
      const oldest = body.firstChild === last ? row : body.firstChild;
      if (this.runs.length === 1 && (oldest === row || oldest?.nextSibling === last)) break;
      excess -= oldest?.textContent?.length ?? 0;
      if (oldest === row) this.dropRun();
      oldest?.remove();
      element.classList.add("is-cut");
    }
    if (wasAtEnd) element.scrollTop = element.scrollHeight;
    this.timer = 0;
  }
}
