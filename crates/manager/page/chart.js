// Fetches a chart that the manager draws, and sets it in the page, where the theme colours it.

import { bounded, fallSilent, request } from "./api.js";

/** The one place where text becomes markup. It holds only numbers, and nothing that a user wrote.
 * @type {{ createHTML(svg: string): string }} */
const policy = Reflect.get(window, "trustedTypes")?.createPolicy("chart", { createHTML: String }) ?? {
  createHTML: String,
};

/** @param {View} view @param {import("./api.js").Query} query @param {HTMLElement} frame */
export async function drawChart({ subject, signal }, query, frame) {
  const response = await request(["jobs", subject, "chart"], query, { signal: bounded(signal) });
  const text = await response.text().catch(fallSilent);
  const image = new DOMParser().parseFromString(policy.createHTML(text), "image/svg+xml");
  // Out of its frame, it takes the width that it is given.
  frame.replaceChildren(...image.querySelectorAll(".plot"));
}
