// Making elements, and bringing the page up to date without disturbing whoever is using it.
// Every string becomes a text node or an attribute's value; nothing here parses markup.

const SVG = new Set(["svg", "path"]);
const HANDLERS = /** @type {const} */ (["onclick", "onsubmit", "oninput"]);
// Control characters, and those that would reorder the text around them.
const UNPRINTABLE = /(?![\t\n]|\r\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @typedef {Record<string, string | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/**
 * @param {string} name A tag, and any classes: "p.note.small".
 * @param {Attributes} attributes `data-key` says which element stays which as the page changes.
 * @param {...Child} children
 * @returns {Element}
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  classes.filter(Boolean).forEach((name) => element.classList.add(name));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [key]: value });
    else if (value === true) element.setAttribute(key, "");
    else if (typeof value === "string") element.setAttribute(key, value);
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (!child) return [];
  if (typeof child !== "string") return [child];
  return [new Text(child.replace(UNPRINTABLE, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`))];
}

/** @param {string} id */
export function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Has the page drawn anew. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}

/**
 * Keeps the nodes that are still wanted, and with them the focus, the selection and what is typed.
 * @param {Element} parent @param {Child} content
 */
export function patch(parent, content) {
  /** @type {Map<string, Node[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  }
  const wanted = nodes(content).map((node) => renew(spare.get(identity(node))?.shift(), node));
  [...spare.values()].flat().forEach((node) => parent.removeChild(node));
  let next = /** @type {Node | null} */ (parent.firstChild);
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute("data-key") ?? node.classList[0]}`;
}

/** @param {Node | undefined} old @param {Node} fresh */
function renew(old, fresh) {
  if (!old) return fresh;
  if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  if (!(old instanceof Element && fresh instanceof Element)) return old;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // What the reader has unfolded stays so.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  HANDLERS.forEach((name) => Reflect.set(old, name, Reflect.get(fresh, name)));
  patch(old, [...fresh.childNodes]);
  return old;
}

/** @param {string} title @param {...Child} content */
export function section(title, ...content) {
  return h("section", { "data-key": title, "aria-label": title }, h("h2", {}, title), content);
}

/** Leaves out those that have no value. @param {Record<string, Child>} all */
export function facts(all) {
  const known = Object.entries(all).filter(([, value]) => value);
  return h("dl.facts", {}, known.map(([name, value]) => h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value))));
}

/**
 * On a narrow screen, each row becomes a card with the heads as labels.
 * @param {string[]} heads One that starts with # is that of a column of numbers.
 * @param {[string, ...Child[]][]} rows Each is a key, and its cells.
 */
export function table(heads, rows) {
  const labels = heads.map((head) => head.replace("#", ""));
  const style = heads.map((head) => (head.startsWith("#") ? ".number" : ""));
  /** @param {Child} cell @param {number} at */
  const cell = (cell, at) => h(`td${style[at]}`, { "data-label": labels[at] }, cell);
  return h(
    "table.card",
    {},
    h("thead", {}, h("tr", {}, labels.map((label, at) => h(`th${style[at]}`, { scope: "col" }, label)))),
    h("tbody", {}, rows.map(([key, ...cells]) => h("tr", { "data-key": key }, cells.map(cell)))),
  );
}

/** The agent writes commands and keys between backticks. @param {string} text */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? h("code", {}, piece) : piece));
}
