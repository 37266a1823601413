// What the server last said, and where the rater is in it.

import { $ } from "./dom.js";

export const NOT_APPLICABLE = "n/a";

export const state = {
  view: null, // the item
  active: 0, // the index of the question being asked
  revisiting: false, // whether the item was finished when it was opened
  ended: false, // whether the card after the last item is showing
  outcome: null, // under a plan, what the server says at the end of a round
};

export const question = () => state.view.questions[state.active];
export const shortLabel = (label) => label?.replace(/^0\.\d{4,}$/, (share) => Number(share).toFixed(3));

/** For each item. Under a plan, raters share the work unless they ask for the others' items too. */
export function finished() {
  const { covered, done } = state.view;
  return covered && !$("repeat").checked ? covered : done;
}

/** The nearest of this rater's items from `index` on, in a direction. It may be past either end. */
export function ownItem(index, direction) {
  while (finished()[index] && !state.view.done[index]) index += direction;
  return index;
}

/** The page's address has the item and the question, counted from 1, so that a reload returns to them. */
export function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const item = Number(fields.get("item")) - 1;
  if (!Number.isSafeInteger(item) || item < 0) return null;
  return { item, question: Number(fields.get("question")) - 1 };
}

export const writeAddress = (item, asked) => history.replaceState(null, "", `#item=${item + 1}&question=${asked + 1}`);
export const clearAddress = () => history.replaceState(null, "", location.pathname);

/** A skip is no label, so the browser keeps it and the file does not. */
export function markSkipped(view) {
  if (!view.done[view.index]) localStorage.setItem(`skipped:${view.questions[0].ticket}`, "");
}

export const wasSkipped = (ticket) => localStorage.getItem(`skipped:${ticket}`) !== null;
