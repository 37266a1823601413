"use strict";
// Draws an item's blocks. Users' text only ever becomes text nodes: nothing here parses markup.

/** An element with classes and children; strings become text, and what is falsy is left out. */
function el(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

/** A line with the given [start, end] spans marked. The spans are in order and count from `offset`. */
function markedLine(line, offset, spans) {
  const node = el("p");
  let at = 0;
  for (const [start, end] of spans) {
    const from = Math.max(start - offset, at);
    const to = Math.min(end - offset, line.length);
    if (from >= to) continue;
    node.append(line.slice(at, from), el("mark", "", line.slice(from, to)));
    at = to;
  }
  node.append(line.slice(at));
  return node;
}

function drawText(text, spans = []) {
  if (!text.trim()) return el("div", "text soft", "(empty)");
  let offset = 0;
  const lines = text.split("\n").map((line) => {
    const node = markedLine(line, offset, spans);
    offset += line.length + 1;
    return node;
  });
  return el("div", "text", lines);
}

function drawPart(part, spans, numbered) {
  const step = numbered && part.step ? `step ${part.step} · ` : "";
  const node = el("div", "part", part.tag ? el("div", "tag", step + part.tag) : null, drawText(part.text, spans));
  node.classList.toggle("reply", ["assistant", "output", "tool_calls"].includes(part.tag));
  node.classList.toggle("machine", ["tool", "tool_calls"].includes(part.tag));
  if (part.step) node.dataset.step = part.step;
  return node;
}

/** `marks` holds the spans to highlight, by the part's index. `numbered` says each part's step. */
function drawBlock(block, { marks = {}, numbered = false } = {}) {
  const node = el(
    "section",
    `block ${block.kind}-block ${block.field === "output" ? "output" : ""}`,
    el("h4", "caps", block.field === "messages" ? "conversation" : block.field),
    block.problem && el("p", "notice", block.problem),
    block.kind === "missing" && !block.problem && el("p", "soft", "This item has none."),
    el("div", block.kind === "text" ? "" : block.kind, block.parts.map((part, i) => drawPart(part, marks[i], numbered))),
  );
  node.dataset.field = block.field;
  return node;
}
