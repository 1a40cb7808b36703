// Fetches a chart that the manager draws, and sets it in the page, where the theme colours it.

import { request } from "./api.js";

/** The one place where text becomes markup. It holds only numbers, and nothing that a user wrote.
 * @type {{ createHTML(svg: string): string }} */
const policy = Reflect.get(window, "trustedTypes")?.createPolicy("chart", { createHTML: String }) ?? {
  createHTML: String,
};

/** @param {View} view @param {"memory" | "gc"} kind @param {HTMLElement} frame */
export async function drawChart({ subject, signal }, kind, frame) {
  const response = await request(["jobs", subject, "chart"], { kind, width: frame.clientWidth }, { signal });
  const svg = new DOMParser().parseFromString(policy.createHTML(await response.text()), "image/svg+xml");
  frame.replaceChildren(svg.documentElement);
}
