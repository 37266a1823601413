// The line at the foot of the page: a failure, else a warning, else the last thing that was saved.

import { $ } from "./dom.js";

const READING_TIME = 6000;
let keptUntil = 0;

export function showProblem(text) {
  Object.assign($("problem"), { textContent: text, hidden: false });
}

export function clearProblem() {
  $("problem").hidden = true;
}

/** It goes at the rater's next answer. */
export function hint(text) {
  if (performance.now() >= keptUntil) $("warning").textContent = text;
}

/** It stays long enough to be read, however fast the rater goes on. */
export function warn(text) {
  $("warning").textContent = text;
  keptUntil = performance.now() + READING_TIME;
}

export function clearWarning() {
  keptUntil = 0;
  hint("");
}

export function showSaved(text) {
  $("saved").textContent = text;
}
