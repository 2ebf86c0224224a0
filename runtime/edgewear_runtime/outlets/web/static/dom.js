// The few ways in which the page is written to. Names and reasons only ever reach it through textContent.
export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
export const clone = (template) => $(`#${template}`).content.firstElementChild.cloneNode(true);

export function element(tag, textContent = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent, ...properties });
}

// Left alone if it is unchanged, or a screen reader would say it again.
export function write(node, text) {
  if (node.textContent !== String(text ?? "")) node.textContent = text;
}

export function fill(root, texts) {
  for (const slot of $$("[data-text]", root)) {
    if (slot.dataset.text in texts) write(slot, texts[slot.dataset.text]);
  }
  return root;
}

// Nodes are moved, not rebuilt, so that 500 of them cost little and a touch is never lost.
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

// A browser drops the focus of a node that is moved.
export function keepingFocus(change) {
  const focused = document.activeElement;
  change();
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

export function showState(root, state, doubtful) {
  root.dataset.state = state;
  root.classList.toggle("doubtful", doubtful);
  $("use", root).setAttribute("href", `#icon-${state}`);
}

export function showShare(root, share) {
  $(".gauge", root).hidden = share == null;
  $(".gauge i", root).style.width = `${Math.min(1, share ?? 0) * 100}%`;
}
