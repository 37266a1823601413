// Sending labels and notes. What fails to be saved goes back on the screen, at its own question.

import { enqueue, post } from "./api.js";
import { amend, discardAnswer, draftOf, hasUnsavedNote, sending } from "./drafts.js";
import { drawFrame } from "./frame.js";
import { clearProblem, showSaved, warn } from "./messages.js";
import { ask, drawPanel } from "./panel.js";
import { NOT_APPLICABLE, shortLabel, state } from "./state.js";

let labelFailed = false; // a note that is saved afterwards must not take away the word of it

/** A null answer takes the label back. The page shows the answer at once, ahead of the server. */
export function saveLabel(question, answer) {
  const { ticket, label, met, note } = question;
  const { share, ticks } = draftOf(question);
  // Behind an answer of this tab's own, there is no telling what the file should hold.
  const seen = sending.has(ticket) ? null : { label, met, note };
  const isTicks = question.kind === "checklist" && answer !== null && answer !== NOT_APPLICABLE;
  const entry = isTicks ? { label: "…", ticks } : { label: answer };
  discardAnswer(question);
  sending.set(ticket, entry);

  function settle() {
    if (sending.get(ticket) === entry) sending.delete(ticket);
  }
  async function job() {
    await send({ ticket, answer, seen });
    settle();
    labelFailed = false;
    clearProblem();
    const saved = shortLabel(latest(question).label);
    showSaved(saved ? `Saved ${saved} for ${placeOf(question)}` : `Cleared ${placeOf(question)}`);
    drawPanel();
  }
  function recover(error) {
    settle();
    labelFailed = true;
    amend(question, { share, ticks, ...draftOf(question) });
    returnTo(question, error);
  }
  saveNotes();
  enqueue(job, recover);
  drawPanel();
}

export function saveNotes() {
  for (const question of state.view?.questions ?? []) {
    if (draftOf(question).note) enqueue(() => saveNote(question), (error) => returnTo(question, error));
  }
}

async function saveNote(question) {
  const { note } = draftOf(question);
  if (!note) return;
  if (hasUnsavedNote(latest(question))) {
    await send({ ticket: question.ticket, note: note.text, seen: { note: note.seen } });
    if (!labelFailed) clearProblem();
    showSaved(`Saved the note for ${placeOf(question)}`);
  }
  // The rater may have typed on meanwhile.
  const { text } = draftOf(question).note;
  amend(question, { note: text === note.text ? undefined : { text, seen: note.text } });
  drawPanel();
}

async function send(body) {
  state.view = await post("answers", body).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  if (state.view.notice) warn(state.view.notice);
  drawFrame();
}

function returnTo(question, error) {
  const index = indexOf(question);
  if (error && index >= 0 && index !== state.active) ask(index);
  else drawPanel();
}

const indexOf = (question) => state.view.questions.findIndex((each) => each.ticket === question.ticket);
const latest = (question) => state.view.questions[indexOf(question)] ?? question;

function placeOf(question) {
  const item = `item ${state.view.index + 1}`;
  return state.view.questions.length > 1 ? `${question.name}, ${item}` : item;
}
