// Asks for a token.

import { token } from "../api.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { card, prose } from "../parts.js";

/** @param {string | null | undefined} refusal Why the last token did not do. @param {() => void} proceed */
export function signIn(refusal, proceed) {
  // Anything else could not stand in a header.
  const pattern = String.raw`\s*[!-~]+\s*`;
  const secret = h("input", {
    type: "password",
    required: "",
    pattern,
    "aria-label": "Token",
    placeholder: "creel_…",
    autocomplete: "off",
  });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    token.set(secret.value.trim());
    proceed();
  }
  const help = prose(
    "This cluster needs a token. An administrator makes one with `creel token create`. It is kept until you close this tab.",
    "quiet",
  );
  const fields = h("div", "filters", secret, h("button", "", "Sign in"));
  return h(
    "form",
    { class: "sign-in", onsubmit },
    card("Sign in", null, help, fields, refusal && prose(sentence(refusal), "refusal")),
  );
}
