// Finding and making elements. Strings only ever become text nodes.

export const $ = (id) => document.getElementById(id);

// From item.js, the plain script that the reports use too.
export const { el, drawBlock, withImages } = window;
window.imageSource = (name) => ({ src: `/images/${name}` });

export function button(onClick, ...children) {
  const node = el("button", "", ...children);
  node.onclick = onClick;
  return node;
}

/** A live region is read out whenever its text is set, so the same text is left alone. */
export function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}
