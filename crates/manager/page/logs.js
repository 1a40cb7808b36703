// Follows a job's output into an element.

import { Refusal, request } from "./api.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";

const TAIL_BYTES = 32 << 10;
/** Older output is dropped beyond either, so that a chatty job cannot slow the page. */
const KEPT = { characters: 300_000, pieces: 2000 };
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
  /** @type {{ kind: string, text: string, element?: HTMLElement }[]} */
  pieces = [];
  characters = 0;
  timer = 0;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
    element.replaceChildren();
  }

  /** @param {string} kind @param {string} text */
  add(kind, text) {
    this.pieces.push({ kind, text });
    this.characters += text.length;
    while (this.characters > KEPT.characters || this.pieces.length > KEPT.pieces) {
      const oldest = this.pieces.shift();
      this.characters -= oldest?.text.length ?? 0;
      oldest?.element?.remove();
    }
    this.timer ||= setTimeout(() => this.paint(), PAINT_EVERY_MS);
  }

  paint() {
    const { element } = this;
    const wasAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    const fresh = this.pieces.filter((piece) => !piece.element);
    element.append(...fresh.map((piece) => (piece.element = h("span", piece.kind, piece.text))));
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
  try {
    const query = { follow: true, tail: TAIL_BYTES, container };
    for await (const event of events(await request(["jobs", job, "logs"], query, { signal }))) {
      if ("output" in event) {
        const { container, role, file, skipped, bytes } = event.output;
        const source = `${role} · ${container} · ${file}`;
        const decoder = decoders.get(source) ?? new TextDecoder();
        decoders.set(source, decoder);
        if (source !== lastSource) screen.add("source", (lastSource = source));
        if (skipped) screen.add("remark", `The size cap dropped ${skipped} bytes here.`);
        const text = decoder.decode(
          Uint8Array.from(atob(bytes), (byte) => byte.charCodeAt(0)),
          { stream: true },
        );
        screen.add("", text.replace(/\r\n?/g, "\n"));
      } else if ("unavailable" in event) {
        screen.add("remark", `The logs of ${event.unavailable.container} cannot be read: ${event.unavailable.cause}.`);
      } else if ("ended" in event) {
        screen.add("remark", `The job has ended${lastSource ? "" : " without output"}.`);
        return true;
      }
    }
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) {
      screen.add("remark", sentence(error.message));
      return true;
    }
  }
  return false;
}
