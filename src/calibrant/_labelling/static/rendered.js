// A part of an item as the server laid it out: Markdown, data and tool calls.

import { el, withImages } from "./dom.js";

/** Takes a part that was drawn as raw text. */
export function drawRendered(part, { text, markdown, calls }) {
  const plain = part.querySelector(".text");
  if (text.trim()) plain.replaceWith(el("div", markdown ? "text rich" : "text data", (markdown ?? [text]).flatMap(drawNode)));
  else if (calls.length) plain.remove();
  part.append(...calls.map(drawCall));
}

function drawNode(node) {
  if (typeof node === "string") return withImages(node);
  const element = el(node.tag, node.style, node.children.flatMap(drawNode));
  if (["p", "table"].includes(node.tag)) element.dir = "auto";
  if (node.tag !== "table") return element;
  // A wide table scrolls sideways, which the keyboard must be able to do too.
  return Object.assign(el("div", "table", element), { tabIndex: 0 });
}

function drawCall({ name, arguments: given }) {
  return el("div", "call", el("div", "tag", "tool call ", el("code", "", name)), el("div", "data", withImages(given)));
}
