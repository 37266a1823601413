"use strict";
// Draws an item's blocks. Users' text only ever becomes text nodes: nothing here parses markup.

/** An element with classes and children; strings become text, and what is falsy is left out. */
function el(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const IMAGE = /\[image\u00a0([0-9a-f]{32}-\d+x\d+\.\w+)\]/;

/** A text as strings and images. The page's `imageSource(name)` gives each a `src`, a `problem`, or both. */
function withImages(text) {
  return text.split(IMAGE).map((piece, index) => {
    if (index % 2 === 0) return piece;
    const { src, problem } = imageSource(piece);
    const [width, height] = piece.match(/-(\d+)x(\d+)/).slice(1);
    const image = src && Object.assign(el("img"), { src, width, height, alt: `The item's image, ${width} by ${height} pixels` });
    return el("span", "image", image, problem && el("span", src ? "soft small" : "notice undetermined", problem));
  });
}

/** Each span is [start, end, tag], in code points from the line's start. Spans may overlap. */
function markedLine(line, spans) {
  const letters = [...line];
  const own = spans.filter(([start, end]) => start < letters.length && end > 0);
  const inner = own.flatMap(([start, end]) => [start, end]).filter((edge) => edge > 0 && edge < letters.length);
  const edges = [0, ...new Set(inner.sort((a, b) => a - b))];
  const pieces = edges.flatMap((edge, index) => {
    let nodes = withImages(letters.slice(edge, edges[index + 1]).join(""));
    const tags = own.filter(([start, end]) => start <= edge && edge < end).map(([, , tag]) => tag);
    for (const tag of new Set(tags)) nodes = [el(tag, "", nodes)];
    return nodes;
  });
  return el("p", "", pieces);
}

/** The spans as they lie in what follows a text and its line's end. */
function spansAfter(text, spans) {
  const length = [...text].length + 1;
  return spans.filter(([, end]) => end > length).map(([start, end, tag]) => [start - length, end - length, tag]);
}

function drawText(text, spans = []) {
  if (!text.trim()) return el("div", "text soft", "(empty)");
  const node = el("div", "text");
  for (const line of text.split("\n")) {
    node.append(markedLine(line, spans));
    spans = spansAfter(line, spans);
  }
  return node;
}

function drawPart(part, spans, numbered) {
  const tag = [numbered && part.step && `step ${part.step}`, part.tag].filter(Boolean).join(" · ");
  const node = el("div", "part", tag && el("div", "tag", tag), drawText(part.text, spans));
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
