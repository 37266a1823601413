// The pane that shows the item, and scrolling it.

import { $, drawBlock, el, withImages } from "./dom.js";
import { foldLongParts, unfoldWithin } from "./folds.js";
import { question, state } from "./state.js";

const WHOLE_OUTPUT = 0.4; // of the pane: an output up to this high stays in view whole
const START_OF_OUTPUT = 0.25; // and of a higher one, this much
const FIRST_LINE = 60; // pixels, with the output's heading
const OVERLAP = 48; // pixels that one page shares with the next
const LINES = 72;

const pane = $("item");
let raw = false;
let pinned = 0; // the height of output that is held at the pane's foot

export function drawItem() {
  const { blocks, rendered, questions } = state.view;
  const numbered = questions.some((each) => each.step);
  const nodes = blocks.map((block, index) => {
    const node = drawBlock(block, { numbered });
    node.querySelector(".caps").ariaLevel = "2";
    if (!raw) node.querySelectorAll(".part").forEach((part, i) => drawRendered(part, rendered[index][i]));
    return node;
  });
  $("sources").replaceChildren(...nodes.filter((node) => node.dataset.field !== "output"));
  $("output").replaceChildren(...nodes.filter((node) => node.dataset.field === "output"));
  foldLongParts();
  pinOutput();
  pane.scrollTo(0, 0);
  pointAt(question(), { isNew: true });
}

export function toggleRaw() {
  const share = pane.scrollTop / pane.scrollHeight;
  raw = !raw;
  $("raw").ariaPressed = String(raw);
  document.body.classList.toggle("raw", raw);
  drawItem();
  pane.scrollTop = share * pane.scrollHeight;
}

/** So that nobody labels an item whose output is out of sight below its sources. */
function pinOutput() {
  const height = $("output").offsetHeight;
  const room = pane.clientHeight;
  pinned = height <= WHOLE_OUTPUT * room ? height : Math.min(height, Math.max(START_OF_OUTPUT * room, FIRST_LINE));
  $("output").style.bottom = `${pinned - height}px`;
  pane.style.scrollPadding = `16px 0 ${pinned + 8}px`;
  shadeOutput();
}

/** A shadow says that the sources go on. */
function shadeOutput() {
  $("output").classList.toggle("covering", isAmongSources());
}

const resizing = new ResizeObserver(pinOutput);
resizing.observe(pane);
resizing.observe($("output"));
resizing.observe($("sources"));
pane.onscroll = shadeOutput;

/** Whether the sources run on under the output that is held over them. */
function isAmongSources() {
  return $("sources").lastChild?.getBoundingClientRect().bottom > pane.getBoundingClientRect().bottom - pinned;
}

/** Fades what the judge would not see for this question, and brings what it would see into view. */
export function pointAt({ fields, step }, { isNew = false } = {}) {
  // The output is a conversation's last turn.
  const used = fields.includes("messages") ? [...fields, "output"] : fields;
  const firstUsed = () => $("sources").querySelector(".block:not(.unused)");
  const before = firstUsed();
  for (const block of pane.querySelectorAll(".block")) {
    block.classList.toggle("unused", !used.includes(block.dataset.field));
  }
  // A rater keeps their place while the questions are on one source, and once they are in the output.
  const isInOutput = $("sources").getBoundingClientRect().bottom < pane.getBoundingClientRect().top;
  if ((isNew || firstUsed() !== before) && !isInOutput) {
    firstUsed()?.scrollIntoView({ block: "start" });
    // Held under a conversation's first turn, the output would seem to answer that one.
    if (!step && pinned && firstUsed()?.dataset.field === "messages") {
      firstUsed().querySelector(".part:last-child")?.scrollIntoView({ block: "nearest" });
    }
  }

  for (const part of pane.querySelectorAll("[data-step]")) {
    part.classList.toggle("current", Number(part.dataset.step) === step);
    part.classList.toggle("later", step !== null && Number(part.dataset.step) > step);
  }
  const current = [...pane.querySelectorAll(".current")];
  current.forEach(unfoldWithin);
  current.at(-1)?.scrollIntoView({ block: "nearest" });
}

export function focusReader() {
  pane.focus({ preventScroll: true });
}

export function scrollPage(direction) {
  const covered = isAmongSources() ? pinned : 0;
  pane.scrollBy(0, direction * Math.max(LINES, pane.clientHeight - covered - OVERLAP));
}

export const scrollLines = (box, direction) => box.scrollBy(0, direction * LINES);
export const scrollToEnd = (direction) => pane.scrollBy(0, direction * pane.scrollHeight);

/** Redraws a part that was drawn as raw text, as the server laid it out: Markdown, data and tool calls. */
function drawRendered(part, { text, markdown, calls }) {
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
