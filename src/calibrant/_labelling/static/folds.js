// Folding the long sources and tool calls. The input and the output are never folded.

import { $, button, setText } from "./dom.js";

// What folds, and to how many pixels. A conversation folds turn by turn, and any other field as a whole.
const TOOLS = { selector: ":is(.turns .call > .data, .turns .machine > .text):not(:has(img))", height: 62 };
// An image is made smaller, and never cut.
const PROSE = {
  selector: "img, :is(.turns .part:not(.machine) > .text, .block:not([data-field=input]) > div:not(.turns)):not(:has(img))",
  height: 200,
};
const BUTTON_HEIGHT = 34;
const WORTH_FOLDING = 100; // pixels, so that no button hides only a line or two

let folds = [];
let allOpen = false; // it holds from item to item

export function foldLongParts() {
  folds = foldTo(TOOLS.selector, TOOLS.height);
  folds.push(...foldTo(PROSE.selector, Math.max(PROSE.height, roomForProse())));
  $("unfold").hidden = !folds.length;
  openAll(allOpen);
}

function higherThan(selector, height) {
  return [...$("sources").querySelectorAll(selector)].filter((node) => node.offsetHeight > height + WORTH_FOLDING);
}

function foldTo(selector, height) {
  return higherThan(selector, height).map((node) => makeFold(node, height));
}

/** The long texts share what the rest of the item leaves of the window. */
function roomForProse() {
  const long = higherThan(PROSE.selector, PROSE.height);
  if (!long.length) return 0;
  let room = $("item").clientHeight - $("sources").offsetHeight - $("output").offsetHeight;
  for (const node of long) room += node.offsetHeight - BUTTON_HEIGHT;
  return room / long.length;
}

function makeFold(node, height) {
  const characters = node.textContent.length.toLocaleString("en");
  const fold = { node, name: node.matches("img") ? "Enlarge" : `Show all ${characters} characters` };
  fold.button = button(() => toggle(fold));
  fold.button.className = "fold";
  node.style.setProperty("--fold-height", `${height}px`);
  node.after(fold.button);
  setOpen(fold, false);
  return fold;
}

function toggle(fold) {
  const open = fold.node.classList.contains("folded");
  setOpen(fold, open);
  if (!open) fold.button.scrollIntoView({ block: "nearest" });
}

function setOpen({ node, button: opener, name }, open) {
  node.classList.toggle("folded", !open);
  opener.ariaExpanded = String(open);
  opener.textContent = open ? "Fold" : name;
}

function openAll(open) {
  allOpen = open;
  for (const fold of folds) setOpen(fold, open);
  setText("unfold-name", open ? "Fold" : "Unfold");
}

export const toggleFolds = () => openAll(!allOpen);

export function unfoldWithin(part) {
  for (const fold of folds) if (part.contains(fold.node)) setOpen(fold, true);
}
