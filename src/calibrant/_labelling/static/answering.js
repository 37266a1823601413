// What the rater's keys and clicks do to the question that is being asked.

import { $ } from "./dom.js";
import { NONE, amend, discardAnswer, draftOf, hasUnsavedAnswer, labelOf, noteOf, ticksOf, unsavedAnswer } from "./drafts.js";
import { stumble } from "./gate.js";
import { hint } from "./messages.js";
import { afterItem, undo } from "./moving.js";
import { ask, choicesOf, drawPanel, openNote, shortcutsOf } from "./panel.js";
import { focusReader } from "./reader.js";
import { saveLabel, saveNotes } from "./saving.js";
import { question, state } from "./state.js";

export function give(answer) {
  const asked = question();
  saveLabel(asked, answer);
  if (answer === asked.note_after && !noteOf(asked).trim()) openNote();
  else goOn();
}

/** A rater who came back to a finished item walks through it; otherwise the next open question comes up. */
function goOn() {
  const { questions } = state.view;
  const order = questions.map((_, i) => (state.active + 1 + i) % questions.length);
  const firstOpen = order.find((i) => labelOf(questions[i]) === null);
  const isWalking = state.revisiting && state.active + 1 < questions.length;
  const next = isWalking ? state.active + 1 : firstOpen;
  if (next === undefined) afterItem();
  else ask(next);
}

export function choose(index) {
  const asked = question();
  const choice = choicesOf(asked)[index];
  if (asked.kind === "level") return give(choice.label);
  const ticks = ticksOf(asked);
  const others = choice.key === NONE ? [] : ticks.filter((key) => key !== choice.key && key !== NONE);
  amend(asked, { typed: undefined, ticks: ticks.includes(choice.key) ? others : [...others, choice.key] });
  drawPanel();
  $("choices").children[index].scrollIntoView({ block: "nearest" });
}

/** On a scale up to 10, `1` may be the start of `10`, and so waits for another digit or for Enter. */
export function typeShortcut(key) {
  const asked = question();
  const typed = (draftOf(asked).typed ?? "") + key;
  const shortcuts = shortcutsOf(asked);
  const left = shortcuts.filter((shortcut) => shortcut.startsWith(typed));
  if (left.length === 1 && left[0] === typed) return choose(shortcuts.indexOf(typed));
  if (!left.length) stumble(`No choice has the key ${typed.toUpperCase()}.`);
  amend(asked, { typed: left.length ? typed : undefined });
  drawPanel();
}

export function confirm() {
  const asked = question();
  const isBlankChecklist = asked.kind === "checklist" && !ticksOf(asked).length;
  if (hasUnsavedAnswer(asked) && !isBlankChecklist) return give(unsavedAnswer(asked));
  if (labelOf(asked) !== null && !hasUnsavedAnswer(asked)) return goOn();
  if (isBlankChecklist) hint("Nothing is ticked. If no entry is true, tick “None of these” (0) and save.");
}

export function clear() {
  const asked = question();
  if (hasUnsavedAnswer(asked) || draftOf(asked).typed) {
    discardAnswer(asked);
    drawPanel();
  } else if (labelOf(asked) !== null) {
    saveLabel(asked, null);
  } else {
    undo();
  }
}

export function turnTo(index) {
  saveNotes();
  if (state.view.questions[index]) ask(index);
}

export function onShareInput() {
  amend(question(), { share: $("share").value || undefined });
  drawPanel();
}

/** `seen` is the note that the rater began from, by which the server tells of another tab's change. */
export function onNoteInput() {
  const asked = question();
  amend(asked, { note: { text: $("note").value, seen: draftOf(asked).note?.seen ?? asked.note } });
}

/** With no rubric, the end of the note is also that of a labelled item. */
export function finishNote() {
  saveNotes();
  focusReader();
  if (question().note_after && labelOf(question()) !== null) goOn();
}
