// Builds elements and updates them in place. Strings only ever become text, never markup.

import { printable } from "./format.js";

/** @typedef {Node | string | number | false | null | undefined} Child */

/** @param {Child[]} children */
function nodes(children) {
  const present = children.filter((child) => child || child === 0);
  return present.map((child) => (child instanceof Node ? child : new Text(printable(`${child}`))));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, unknown>} attributes A string is the class.
 * @param {Child[]} children
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  const all = typeof attributes === "string" ? { class: attributes || null } : attributes;
  for (const [name, value] of Object.entries(all)) {
    // The content policy forbids the style attribute, but not the style object.
    if (name === "style") element.style.cssText = `${value}`;
    else if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, `${value}`);
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Makes `parent` hold `children`, touching only what differs, so that focus, hover and selection
 * outlast a refresh.
 * @param {Element} parent @param {Child[]} children
 */
export function show(parent, ...children) {
  const wanted = nodes(children);
  for (const extra of [...parent.childNodes].slice(wanted.length)) extra.remove();
  for (const [index, node] of wanted.entries()) {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old instanceof Text && old.isEqualNode(node)) continue;
    else if (old instanceof HTMLElement && node instanceof HTMLElement && isAlike(old, node)) update(old, node);
    else old.replaceWith(node);
  }
}

/** A focused link or button must never turn into another under the user's finger.
 * @param {HTMLElement} old @param {HTMLElement} fresh */
function isAlike(old, fresh) {
  if (old.tagName !== fresh.tagName || old.getAttribute("href") !== fresh.getAttribute("href")) return false;
  return old.tagName !== "BUTTON" || old.textContent === fresh.textContent;
}

/** @param {HTMLElement} old @param {HTMLElement} fresh */
function update(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  show(old, ...fresh.childNodes);
}

/** One of the page's fixed elements. @param {string} selector */
export function fixture(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}
