// Builds elements. A string always becomes a text node, which is what keeps payloads inert.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** @param {Child[]} children @returns {(Node | string)[]} */
function nodes(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodes(child);
    if (child === null || child === undefined || child === false) return [];
    return child instanceof Node ? child : String(child);
  });
}

/** @template {Element} T @param {T} element @param {Attributes} attributes @param {Child[]} children */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes A string is the class.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const all = typeof attributes === "string" ? { class: attributes || null } : attributes;
  return build(document.createElement(tag), all, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces the children. Those with a `data-key` stay open and focused, so that a refresh does not disturb a reader.
 * @param {Element} parent @param {Child[]} children
 */
export function fill(parent, ...children) {
  const keyed = () => /** @type {NodeListOf<HTMLElement>} */ (parent.querySelectorAll("[data-key]"));
  const before = new Map([...keyed()].map((element) => [element.dataset.key, element]));
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused);
  parent.replaceChildren(...nodes(children));
  for (const element of keyed()) {
    const old = before.get(element.dataset.key);
    if (old instanceof HTMLDetailsElement && element instanceof HTMLDetailsElement) {
      element.open = old.open;
      if (old.firstChild === focused) element.querySelector("summary")?.focus({ preventScroll: true });
    } else if (old === focused) element.focus({ preventScroll: true });
  }
  if (hadFocus && !parent.contains(document.activeElement) && parent instanceof HTMLElement) {
    parent.tabIndex = -1;
    parent.focus({ preventScroll: true });
  }
}

/** An element of index.html. @param {string} selector */
export function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}
