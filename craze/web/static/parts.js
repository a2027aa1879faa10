// The parts of HTML that the server has sent. A part that changes is edited in place, so that
// focus, typing, selections and scroll positions survive.

/** @type {Map<string, {element: HTMLElement, digest: string}>} */
const parts = new Map();
/** The page sets these attributes, and fills these elements. The server does not know of them. */
const OWN_ATTRIBUTES = ["open", "style", "aria-busy", "aria-current", "data-away"];
const OWN_CONTENT = "[data-error], [data-photos]";

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** The digest of each part, by name. */
export function digests() {
  return Object.fromEntries([...parts].map(([name, part]) => [name, part.digest]));
}

/** @param {import("./link.js").Patch} patch */
export function applyPatch(patch) {
  for (const name of patch.gone ?? []) parts.delete(name);
  for (const [name, [digest, html]] of Object.entries(patch.parts ?? {})) {
    const template = document.createElement("template");
    template.innerHTML = html;
    const part = partNamed(name);
    part.digest = digest;
    updateChildren(part.element, template.content, name.split("/")[0]);
  }
}

/** @param {string} pane */
export function clearPane(pane) {
  for (const name of parts.keys()) if (name.startsWith(`${pane}/`)) parts.delete(name);
  byId(pane).replaceChildren();
}

/** @param {string} name The pane's name, a slash, and the name that its screen gave the part. */
function partNamed(name) {
  let part = parts.get(name);
  if (!part) {
    const pane = name.split("/")[0];
    const isWhole = name === `${pane}/${pane}`;
    part = { element: isWhole ? byId(pane) : document.createElement("div"), digest: "" };
    if (!isWhole) part.element.dataset.part = name.slice(pane.length + 1);
    parts.set(name, part);
  }
  return part;
}

/** Two nodes with the same identity are one thing at two times. @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const names = ["id", "data-part", "data-act", "name", "type"];
  return [node.nodeName, node.classList[0], ...names.map((name) => node.getAttribute(name))].join();
}

/** @param {Element} parent @param {ParentNode} wanted @param {string} pane */
function updateChildren(parent, wanted, pane) {
  let next = parent.firstChild;
  for (const child of [...wanted.childNodes]) {
    const name = child instanceof HTMLElement && child.dataset.part;
    const wantedIdentity = identity(child);
    let same = next;
    while (same && identity(same) !== wantedIdentity) {
      same = child instanceof Element ? same.nextSibling : null;
    }
    if (!same) {
      parent.insertBefore(withParts(child, pane), next);
      continue;
    }
    // What stands before it goes. Moving the node itself would take the focus from it.
    while (next && next !== same) next = removed(next);
    next = same.nextSibling;
    if (!name) update(same, child, pane);
  }
  while (next) next = removed(next);
}

/** Remove a node, and return the one after it. @param {ChildNode} node */
function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** A new node, with the real parts where it names them. @param {Node} node @param {string} pane */
function withParts(node, pane) {
  if (!(node instanceof HTMLElement)) return node;
  /** @param {Element} slot */
  const real = (slot) => partNamed(`${pane}/${slot.getAttribute("data-part")}`).element;
  if (node.dataset.part) return real(node);
  for (const slot of node.querySelectorAll("[data-part]")) slot.replaceWith(real(slot));
  return node;
}

/** @param {Node} node @param {Node} wanted @param {string} pane */
function update(node, wanted, pane) {
  if (!(node instanceof Element && wanted instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  updateField(node, wanted);
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (OWN_ATTRIBUTES.includes(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!node.matches(OWN_CONTENT)) updateChildren(node, wanted, pane);
}

/** A field follows the server only when that changes its mind. @param {Node} node @param {Node} wanted */
function updateField(node, wanted) {
  if (node instanceof HTMLOptionElement && wanted instanceof HTMLOptionElement) {
    if (node.defaultSelected !== wanted.defaultSelected) node.selected = wanted.defaultSelected;
  } else if (node instanceof HTMLInputElement && wanted instanceof HTMLInputElement) {
    if (node.defaultChecked !== wanted.defaultChecked) node.checked = wanted.defaultChecked;
  }
  if (isTextField(node) && isTextField(wanted) && node !== document.activeElement) {
    if (node.defaultValue !== wanted.defaultValue) node.value = wanted.defaultValue;
  }
}

/** @param {unknown} node @returns {node is HTMLInputElement | HTMLTextAreaElement} */
export function isTextField(node) {
  return node instanceof HTMLInputElement || node instanceof HTMLTextAreaElement;
}
