// The panel that asks the questions. Buttons are made once for each question, so that a save which
// ends in the middle of a click does not take the button away.

import { $, el, setText } from "./dom.js";
import { NONE, draftOf, hasUnsavedAnswer, labelOf, noteOf, ticksOf, unsavedAnswer, unsavedInWords } from "./drafts.js";
import { focusReader, pointAt } from "./reader.js";
import { NOT_APPLICABLE, question, shortLabel, state, writeAddress } from "./state.js";

const HINTS = {
  share: "Count what holds out of the whole, as in 3/4.",
  checklist: "Tick each that is true, then save.",
};

let staysTucked = false; // from question to question, as the rater asked for it

export function choicesOf(asked) {
  const choices = asked.choices.map((choice, i) => ({ ...choice, shortcut: asked.shortcuts[i] }));
  if (asked.kind === "checklist") choices.push({ key: NONE, shortcut: "0", text: "None of these" });
  return choices;
}

export const shortcutsOf = (asked) => choicesOf(asked).map((choice) => choice.shortcut);

export function ask(index) {
  state.active = index;
  const { questions } = state.view;
  const asked = question();
  const choices = choicesOf(asked);
  // First, since leaving the note's box saves it.
  focusReader();
  $("questions").replaceChildren(...questions.map((each) => el("button", "", each.name, el("b"))));
  $("questions").hidden = Boolean(asked.note_after);
  setText("question", asked.step ? `Step ${asked.step}: ${asked.text}` : asked.text);
  $("choices").replaceChildren(...choices.map(drawChoice));
  $("choices").classList.toggle("checklist", asked.kind === "checklist");
  $("share").hidden = asked.kind !== "share";
  Object.assign($("note"), { value: noteOf(asked), hidden: !asked.note_after });
  tuck(staysTucked);
  drawPanel();
  $("asking").scrollTo(0, 0);
  $("questions").children[index].scrollIntoView({ block: "nearest", inline: "nearest" });
  pointAt(asked);
  writeAddress(state.view.index, index);
}

function drawChoice({ shortcut, label, text }) {
  const name = label !== shortcut && label && el("b", "", label);
  return el("button", "", el("kbd", "", shortcut.toUpperCase()), el("span", "", name, el("span", "anchor", text)));
}

/** Brings what is on the screen into line with the drafts and with the server's last word. */
export function drawPanel() {
  const asked = question();
  const label = labelOf(asked);
  const { typed, share = "" } = draftOf(asked);
  state.view.questions.forEach(drawTab);
  choicesOf(asked).forEach((choice, i) => ($("choices").children[i].ariaPressed = String(isChosen(asked, choice))));

  $("changed").hidden = !asked.changed || label !== null;
  setText("changed", `The ${asked.changed} changed since you labelled this. Please label it again.`);
  if ($("share").value !== share) $("share").value = share;
  $("share").placeholder = label === null ? "3/4, 75% or 0.75" : `Saved as ${shortLabel(label)}. Type to change it.`;
  setText("hint", hintFor(asked));
  drawNote(asked);

  const endsWithNote = asked.note_after && label !== null;
  $("confirm").hidden = asked.kind === "level" && !typed && !endsWithNote;
  setText("confirm-name", confirmName(asked));
  $("na").ariaPressed = String(label === NOT_APPLICABLE);
  $("clear").hidden = label === null || hasUnsavedAnswer(asked);
}

/** It counts the ticks, as some may have scrolled out of sight. */
function confirmName(asked) {
  if (!hasUnsavedAnswer(asked)) return labelOf(asked) === null ? "Save" : "Go on";
  return asked.kind === "checklist" && unsavedAnswer(asked) ? `Save ${unsavedInWords(asked)}` : "Save";
}

function drawTab(asked, index) {
  const tab = $("questions").children[index];
  tab.ariaCurrent = String(index === state.active);
  tab.lastChild.textContent = shortLabel(labelOf(asked));
  // Not in words: a wider tab could wrap, and move the checklist under the pointer.
  tab.classList.toggle("unsaved", hasUnsavedAnswer(asked));
  tab.title = hasUnsavedAnswer(asked) ? "Not saved yet" : "";
}

function isChosen(asked, choice) {
  if (asked.kind === "checklist") return ticksOf(asked).includes(choice.key);
  const { typed } = draftOf(asked);
  return typed ? choice.shortcut === typed : choice.label === labelOf(asked);
}

function hintFor(asked) {
  const { typed } = draftOf(asked);
  if (!typed) return HINTS[asked.kind] ?? "";
  if (hasUnsavedAnswer(asked)) return `${typed}: press Enter, or another digit.`;
  return `${typed.toUpperCase()}: type the rest of the key.`;
}

function drawNote(asked) {
  const note = noteOf(asked);
  // The server trims a note, which must not move the caret of a rater who is still in the box.
  if ($("note").value.trim() !== note.trim()) $("note").value = note;
  if (note) $("note").hidden = false;
  const isInvited = asked.note_after && labelOf(asked) === asked.note_after;
  $("note").placeholder = isInvited ? "What is wrong with it? Enter saves and goes on." : "A note, if you have one. Enter saves it.";
}

export function openNote() {
  $("note").hidden = false;
  $("note").focus();
}

/** On a phone the choices' words can make way for a long reply. */
function tuck(tucked) {
  $("panel").classList.toggle("tucked", tucked);
  $("tuck").ariaExpanded = String(!tucked);
  setText("tuck", tucked ? "More" : "Less");
}

export function toggleTuck() {
  staysTucked = $("tuck").ariaExpanded === "true";
  tuck(staysTucked);
}

/** For a rater who reads on in an item that does not fit. A checklist is read with the item, and so stays. */
export function makeRoomToRead() {
  const isSqueezed = $("panel").offsetTop > $("item").offsetTop && $("item").scrollHeight > $("item").clientHeight;
  if (isSqueezed && question().kind === "level") tuck(true);
}
