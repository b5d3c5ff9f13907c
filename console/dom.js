// Builds elements, and updates the page without disturbing the person who is using it.
// Every string becomes a text node or an attribute's value, so nothing is ever parsed as markup.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = /** @type {const} */ (["onclick", "onsubmit", "oninput"]);
// This matches control characters, and those that would reorder the text around them.
const UNPRINTABLE = /(?![\t\n]|\r\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/**
 * @typedef {Record<string, string | boolean | undefined | ((event: Event) => unknown)>} Attributes
 */

/**
 * Creates an element.
 * @param {string} selector A tag and any classes, such as "p.note.small".
 * @param {Attributes} attributes `data-key` identifies the element from one redraw to the next.
 * @param {...Child} children
 * @returns {Element}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const name of classes) {
    if (name) element.classList.add(name);
  }
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (typeof value === "string") element.setAttribute(name, value);
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function toNodes(child) {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (!child) return [];
  if (typeof child !== "string") return [child];
  return [new Text(child.replace(UNPRINTABLE, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`))];
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Asks main.js to draw the page again. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}

/**
 * Gives `parent` new content. Matching nodes are reused, which keeps the focus, the selection and
 * any text that has been typed.
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  /** @type {Map<string, Node[]>} */
  const unused = new Map();
  for (const node of parent.childNodes) {
    const key = nodeKey(node);
    unused.set(key, [...(unused.get(key) ?? []), node]);
  }
  const wanted = toNodes(content).map((node) => reuse(unused.get(nodeKey(node))?.shift(), node));
  for (const node of [...unused.values()].flat()) parent.removeChild(node);
  let next = /** @type {Node | null} */ (parent.firstChild);
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Returns the key by which an old node is matched with a new one.
 * @param {Node} node
 */
function nodeKey(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute("data-key") ?? node.classList[0]}`;
}

/**
 * Updates `old` to look like `fresh` and returns it. With no `old`, it returns `fresh`.
 * @param {Node | undefined} old
 * @param {Node} fresh
 */
function reuse(old, fresh) {
  if (!old) return fresh;
  if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  if (!(old instanceof Element && fresh instanceof Element)) return old;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    // Once the user has typed in a field, its attribute no longer sets its text.
    if (name === "value" && old instanceof HTMLInputElement && old.value !== value)
      old.value = value ?? "";
  }
  if (old instanceof HTMLInputElement) old.checked = fresh.hasAttribute("checked");
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(fresh, name));
  patch(old, [...fresh.childNodes]);
  return old;
}

/**
 * @param {string} title
 * @param {...Child} content
 */
export function section(title, ...content) {
  return h("section", { "data-key": title, "aria-label": title }, h("h2", {}, title), content);
}

/**
 * Lists labels with their values. An entry with no value is omitted.
 * @param {Record<string, Child>} entries
 */
export function definitionList(entries) {
  const items = Object.entries(entries)
    .filter(([, value]) => value)
    .map(([label, value]) =>
      h("div", { "data-key": label }, h("dt", {}, label), h("dd", {}, value)),
    );
  return h("dl.facts", {}, items);
}

/**
 * Builds a table. On a narrow screen, each row becomes a card with the headings as labels.
 * @param {string[]} headings A heading that starts with # marks a column of numbers.
 * @param {[string, ...Child[]][]} rows Each row is a key followed by its cells.
 * @param {(label: string, column: number) => Child} drawHeading
 */
export function table(headings, rows, drawHeading = (label) => label) {
  const labels = headings.map((heading) => heading.replace("#", ""));
  const classes = headings.map((heading) => (heading.startsWith("#") ? ".number" : ""));
  /**
   * @param {Child} content
   * @param {number} column
   */
  const cell = (content, column) =>
    h(`td${classes[column]}`, { "data-label": labels[column] }, content);
  const head = labels.map((label, column) =>
    h(`th${classes[column]}`, { scope: "col" }, drawHeading(label, column)),
  );
  const body = rows.map(([key, ...cells]) => h("tr", { "data-key": key }, cells.map(cell)));
  return h("table.card", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

/**
 * Draws links of which one is chosen, such as filters.
 * @param {string} title
 * @param {{ label: string, href: string, isCurrent: boolean, count?: string }[]} choices
 */
export function chips(title, choices) {
  const links = choices.map(({ label, href, isCurrent, count }) =>
    h(
      "a",
      { "data-key": label, href, "aria-current": isCurrent && "true" },
      label,
      count && [" ", h("b", {}, count)],
    ),
  );
  return h("div.chips", { role: "group", "aria-label": title }, links);
}

/**
 * Shows text between backticks as code. The agent writes commands and config keys that way.
 * @param {string} text
 */
export function inlineCode(text) {
  return text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}
