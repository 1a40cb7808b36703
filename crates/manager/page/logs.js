// Follows a job's output into an element.

import { isPassing, Refusal, request } from "./api.js";
import { bytes as amount, sentence } from "./format.js";
import { Screen } from "./screen.js";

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

/**
 * @typedef {object} Wish
 * @property {string} job
 * @property {{ container?: string, file?: string, tail: number }} filter
 * @property {(container: string) => string | undefined} nameOf
 * @property {(container: string, file: string) => HTMLElement} wholeFile
 */

/**
 * Gives the milliseconds after which it should be tried again, which are endless if all was shown.
 * @param {HTMLElement} element @param {Wish} wish @param {AbortSignal} signal
 */
export async function followLogs(element, { job, filter, nameOf, wholeFile }, signal) {
  /** A character may be split between two chunks of a file. @type {Map<string, TextDecoder>} */
  const decoders = new Map();
  let [lastSource, isIncomplete] = ["", false];
  try {
    const response = await request(["jobs", job, "logs"], { ...filter, follow: true, mark_tail: true }, { signal });
    const screen = new Screen(element);
    signal.addEventListener("abort", () => clearTimeout(screen.timer));
    for await (const event of events(response)) {
      if ("output" in event) {
        const { container, role, file, skipped, bytes } = event.output;
        const [source, name] = [`${container} ${file}`, nameOf(container) ?? role];
        const decoder = decoders.get(source) ?? new TextDecoder();
        decoders.set(source, decoder);
        if (skipped)
          screen.remark(`${amount(skipped)} of ${name}’s ${file} is left out here.`, wholeFile(container, file));
        if (skipped || source !== lastSource) screen.begin(`${name} ${file}`, `Container ${container}`);
        lastSource = source;
        const data = Uint8Array.from(atob(bytes), (byte) => byte.charCodeAt(0));
        screen.add(decoder.decode(data, { stream: true }));
      } else if ("unavailable" in event) {
        const { container, cause } = event.unavailable;
        screen.remark(`The logs of ${nameOf(container) ?? container} cannot be read: ${cause}.`);
        [lastSource, isIncomplete] = ["", true];
      } else if ("ended" in event) {
        const where = filter.container || filter.file ? ", and there is no output here" : " without output";
        screen.remark(`The job has ended${decoders.size || isIncomplete ? "" : where}.`);
        return isIncomplete ? 5000 : Infinity;
      }
    }
  } catch (error) {
    if (error instanceof Refusal && !isPassing(error)) {
      new Screen(element).remark(error.status === 400 ? "The job has no such container." : sentence(error.message));
      return Infinity;
    }
  }
  return 0;
}
