// What a button or a key can do, each behind the check that it needs.

import { clear, confirm, give, turnTo } from "./answering.js";
import { $ } from "./dom.js";
import { toggleFolds } from "./folds.js";
import { admitAnswer, isHeld } from "./gate.js";
import { showList } from "./list.js";
import { back, nextRound, resume, skip, undo } from "./moving.js";
import { openNote, toggleTuck } from "./panel.js";
import { toggleRaw } from "./reader.js";
import { NOT_APPLICABLE, finished, state } from "./state.js";

/** For what stores something, or depends on which item is showing. */
export function whenRead(action) {
  return (...given) => admitAnswer() && action(...given);
}

export function whenStill(action) {
  return (...given) => state.view && !isHeld("moving") && action(...given);
}

function afterEnd() {
  if (finished().includes(false)) resume();
  else if (state.outcome?.more) nextRound();
}

/** By the id of the button, where there is one. */
export const ACTIONS = {
  confirm: whenRead(confirm),
  na: whenRead(() => give(NOT_APPLICABLE)),
  clear: whenRead(clear),
  annotate: whenRead(openNote),
  more: whenRead(nextRound),
  afterEnd: whenRead(afterEnd),
  back: whenStill(back),
  "end-back": whenStill(back),
  skip: whenStill(skip),
  unfinished: whenStill(resume),
  previousQuestion: whenStill(() => turnTo(state.active - 1)),
  nextQuestion: whenStill(() => turnTo(state.active + 1)),
  "show-list": whenStill(showList),
  // It waits its turn, as a slip is often noticed before the next item has come.
  undo: () => state.view && undo(),
  raw: () => state.view && toggleRaw(),
  unfold: toggleFolds,
  tuck: toggleTuck,
  "show-help": () => $("help").showModal(),
};
