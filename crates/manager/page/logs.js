// Follows a job's output into an element.

import { Refusal, request } from "./api.js";
import { h } from "./dom.js";
import { printable, sentence } from "./format.js";

const TAIL_BYTES = 32 << 10;
/** Older output is dropped beyond either, so that a chatty job cannot slow the page. */
const KEPT = { characters: 300_000, runs: 1000 };
const PAINT_EVERY_MS = 100;

/** @param {Response} response @returns {AsyncGenerator<Api["LogEvent"]>} */
async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; (chunk = (await reader?.read())?.value);) {
    const lines = (unfinished + chunk).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}

/** Keeps the newest text, and stays at its end unless the reader has scrolled away. */
class Screen {
  /** Runs of output from one file each. @type {{ row: HTMLElement, body: HTMLElement, unpainted: string }[]} */
  runs = [];
  timer = 0;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
    element.replaceChildren();
  }

  /** @param {string} source @param {string} [container] */
  begin(source, container) {
    const body = h("span", source ? "" : "remark");
    this.runs.push({
      row: h("span", "run", h("span", { class: "source", title: container }, source), body),
      body,
      unpainted: "",
    });
    if (this.runs.length > KEPT.runs) this.runs.shift()?.row.remove();
  }

  /** @param {string} text */
  add(text) {
    const run = this.runs[this.runs.length - 1];
    run.unpainted = (run.unpainted + text).slice(-KEPT.characters);
    this.timer ||= setTimeout(() => this.paint(), PAINT_EVERY_MS);
  }

  paint() {
    const { element } = this;
    const wasAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    for (const run of this.runs.filter((it) => it.unpainted)) {
      run.body.append(printable(run.unpainted));
      run.unpainted = "";
      if (!run.row.isConnected) element.append(run.row);
    }
    for (let excess = element.textContent.length - KEPT.characters; excess > 0;) {
      const { row, body } = this.runs[0];
      const oldest = body.firstChild;
      if (this.runs.length === 1 && oldest === body.lastChild) break;
      excess -= oldest?.textContent?.length ?? 0;
      oldest?.remove();
      if (!body.firstChild && this.runs.shift()) row.remove();
    }
    if (wasAtEnd) element.scrollTop = element.scrollHeight;
    this.timer = 0;
  }
}

/**
 * Says whether it got to the end, or else should be tried again.
 * @param {HTMLElement} element @param {string} job @param {string | undefined} container @param {AbortSignal} signal
 */
export async function followLogs(element, job, container, signal) {
  const screen = new Screen(element);
  signal.addEventListener("abort", () => clearTimeout(screen.timer));
  /** A character may be split between two chunks of a file. @type {Map<string, TextDecoder>} */
  const decoders = new Map();
  let lastSource = "";
  /** @param {string} text */
  function remark(text) {
    screen.begin("");
    screen.add(text);
    lastSource = "";
  }
  try {
    const query = { follow: true, tail: TAIL_BYTES, container };
    for await (const event of events(await request(["jobs", job, "logs"], query, { signal }))) {
      if ("output" in event) {
        const { container, role, file, skipped, bytes } = event.output;
        const source = `${container} ${file}`;
        const decoder = decoders.get(source) ?? new TextDecoder();
        decoders.set(source, decoder);
        if (skipped) remark(`The size cap dropped ${skipped} bytes here.`);
        if (source !== lastSource) screen.begin(`${role} ${file}`, `Container ${container}`);
        lastSource = source;
        const text = decoder.decode(
          Uint8Array.from(atob(bytes), (byte) => byte.charCodeAt(0)),
          { stream: true },
        );
        screen.add(text.replace(/\r\n?/g, "\n"));
      } else if ("unavailable" in event) {
        remark(`The logs of ${event.unavailable.container} cannot be read: ${event.unavailable.cause}.`);
      } else if ("ended" in event) {
        remark(`The job has ended${decoders.size ? "" : " without output"}.`);
        return true;
      }
    }
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) {
      remark(sentence(error.message));
      return true;
    }
  }
  return false;
}
