// Where someone lands who followed a link to a job's page or log before signing in.

import { Refusal } from "../api.js";
import { h } from "../dom.js";
import { card } from "../parts.js";

/** It takes a click, since anyone can write such an address and a job's page can stop work.
 * @param {View} view */
export function follow(view) {
  const { link = "" } = view.query;
  if (!/^\/(proxy|node\/containerlogs)\//.test(link)) throw new Refusal(400, "");
  view.title("Signed in");
  const go = h("div", "row", h("a", { class: "button", href: link }, "Open it"));
  view.root.append(h("div", "sign-in", card("You are signed in", null, h("p", "prose", `You asked for ${link}`), go)));
  return async () => {};
}
