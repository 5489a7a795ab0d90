// Builds elements, and brings the page up to date in place, so that focus and selection survive. Text is only ever text.

/** @param {Child} child @returns {(Node | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  return child ? [child] : [];
}

/** The page's policy allows a style only through the object model. @param {Element} element @param {string} name @param {string} value @returns {void} */
function set(element, name, value) {
  if (name === "style" && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string | false>} attributes @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value !== false) set(element, name, value);
  element.append(...flatten(children));
  return element;
}

/** @param {Node} node @returns {string} */
const identity = (node) => `${node.nodeName}#${node instanceof Element ? node.id : ""}`;

/** @param {Node} old @param {Node} fresh @returns {void} */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!fresh.hasAttribute("data-own") && !old.isEqualNode(fresh)) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
    fill(old, [...fresh.childNodes]);
  }
}

/** An element with `data-own` keeps what someone else has put in it. @param {Element} parent @param {Child} content @returns {void} */
export function fill(parent, content) {
  const wanted = flatten(content).map((child) => (typeof child === "string" ? new Text(child) : child));
  const ids = new Set(wanted.map(identity));
  for (const old of [...parent.children]) if (old.id && !ids.has(identity(old))) old.remove();
  wanted.forEach((fresh, place) => {
    const old = parent.childNodes[place];
    if (old && identity(old) === identity(fresh)) update(old, fresh);
    else parent.insertBefore(fresh, old ?? null);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @template {Element} T @param {string} id @param {new () => T} kind @returns {T} */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (element instanceof kind) return element;
  throw new Error(`the page has no ${id}`);
}
