// Building the page. Every string becomes a text node, so none can become markup.

/** Characters that are invisible, or that reorder or break the text around them. */
const HIDDEN = /[^\P{Cc}\n]|[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** @param {string} text */
export function visible(text) {
  const name = (/** @type {string} */ c) => (c.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return text.replace(HIDDEN, (c) => `‹U+${name(c)}›`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {...(Node | string)} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {string} id */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * Whether `text` holds what is typed in a filter.
 * @param {string} text
 * @param {string} id
 */
export function passes(text, id) {
  return text.toLowerCase().includes(field(id).value.trim().toLowerCase());
}

/**
 * @param {"allow" | "deny" | "error"} kind
 * @param {string} text
 */
export function badge(kind, text) {
  return make("span", `badge ${kind}`, text);
}

/** @param {...(Node | string)} cells */
export function row(...cells) {
  return make("tr", "", ...cells.map((cell) => make("td", "", cell)));
}

/**
 * @param {string} text
 * @param {() => void} action
 */
export function button(text, action, className = "") {
  const element = make("button", className, text);
  element.addEventListener("click", action);
  return element;
}
