// Buttons that ask before they act.

import { Silence } from "./api.js";
import { h, show } from "./dom.js";
import { sentence } from "./format.js";

/**
 * A field with a `parse` is typed into, and left out while it is as it began. One without is ticked.
 * @typedef {{ label: string, value?: string, hint?: string, parse?: (text: string) => unknown }} Field
 */

/**
 * It shows a refusal where it asked.
 * @param {string} verb @param {string} question @param {string} consequence
 * @param {(answers: Record<string, unknown>) => Promise<unknown>} act @param {Record<string, Field>} [fields]
 */
export function confirmed(verb, question, consequence, act, fields = {}) {
  function ask() {
    const inputs = Object.entries(fields).map(([name, field]) => {
      const input = h("input", {
        type: field.parse ? "text" : "checkbox",
        value: field.value,
        placeholder: field.hint,
      });
      return { name, field, input };
    });
    const answers = () =>
      inputs.flatMap(({ name, field: { parse, value = "" }, input }) => {
        const text = input.value.trim();
        if (!parse) return [[name, input.checked]];
        return text && text !== value ? [[name, parse(text)]] : [];
      });
    const refusal = h("p", { class: "refusal", role: "alert" });
    const go = h("button", inputs.length ? "" : "danger", verb);
    /** @param {SubmitEvent} event */
    async function onsubmit(event) {
      event.preventDefault();
      go.disabled = true;
      try {
        await act(Object.fromEntries(answers()));
        dialog.close();
      } catch (error) {
        const doubt = error instanceof Silence && " It may or may not have been done.";
        show(refusal, sentence(/** @type {Error} */ (error).message), doubt);
        go.disabled = false;
      }
    }
    const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
    const labelled = inputs.map(({ field, input }) => h("label", "", field.label, input));
    const parts = [h("h2", "", question), h("p", "", consequence), ...labelled, refusal, h("div", "row", cancel, go)];
    /** @type {HTMLDialogElement} */
    const dialog = h("dialog", { onclose: () => dialog.remove() }, h("form", { onsubmit }, ...parts));
    document.body.append(dialog);
    dialog.showModal();
  }
  return h("button", { onclick: ask }, verb);
}
