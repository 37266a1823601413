// Going from item to item. The page leaves an item only once all that was given on it is on disk.

import { enqueue, get, post } from "./api.js";
import { $ } from "./dom.js";
import { discardAnswer, hasUnsavedAnswer, labelOf, unsavedAnswer, unsavedInWords } from "./drafts.js";
import { drawFrame } from "./frame.js";
import { holdDuring, holdUntilRead } from "./gate.js";
import { clearProblem, clearWarning, hint, showSaved } from "./messages.js";
import { ask } from "./panel.js";
import { drawItem, focusReader } from "./reader.js";
import { saveLabel, saveNotes } from "./saving.js";
import { clearAddress, finished, markSkipped, ownItem, shortLabel, state } from "./state.js";

/** On the item in the address, or else on the first that is unfinished. */
export function start(address) {
  travel(async () => {
    if (address) {
      try {
        return show(await get(`items/${address.item}`), address.question);
      } catch (error) {
        if (error.status !== 404) throw error;
      }
    }
    await openUnfinished();
  });
}

export const jump = (index) => leave(() => open(index));
export const resume = () => leave(openUnfinished);

export function afterItem() {
  leave(() => {
    const next = state.view.index + 1;
    return openOrEnd(state.revisiting ? ownItem(next, 1) : finished().indexOf(false, next));
  });
}

export function skip() {
  leave(() => {
    markSkipped(state.view);
    return openOrEnd(ownItem(state.view.index + 1, 1));
  });
}

/** To a finished item's last question, which is the one that the rater has just left. */
export function back() {
  const index = ownItem(state.ended ? state.view.index : state.view.index - 1, -1);
  if (index < 0) return;
  leave(async () => {
    const view = await get(`items/${index}`);
    show(view, view.done[index] ? view.questions.length - 1 : undefined);
  });
}

export function nextRound() {
  leave(async () => {
    await post(`rounds/${state.view.round.number + 1}`);
    await openUnfinished();
  });
}

export function undo() {
  clearWarning();
  const unsaved = state.view.questions.findIndex(hasUnsavedAnswer);
  if (unsaved >= 0) {
    discardAnswer(state.view.questions[unsaved]);
    ask(unsaved);
    return showSaved("Undone: the change that was not saved yet.");
  }
  saveNotes();
  travel(async () => {
    const view = await post("undo");
    if (!view.undone) return hint("No label is left to undo since the server started.");
    show(view, view.questions.findIndex((question) => question.ticket === view.undone));
    showSaved(view.notice);
  });
}

async function leave(go) {
  saveNotes();
  const { questions } = state.view;
  const unsaved = questions.findIndex(hasUnsavedAnswer);
  if (unsaved < 0) return travel(() => go().then(holdUntilRead));
  ask(unsaved);
  const choice = await askAboutUnsaved(questions[unsaved]);
  if (choice === "discard") discardAnswer(questions[unsaved]);
  if (choice === "save") saveLabel(questions[unsaved], unsavedAnswer(questions[unsaved]));
  ask(unsaved);
  if (choice !== "stay") leave(go);
}

function travel(go) {
  focusReader();
  holdDuring("moving", enqueue(go));
}

async function open(index) {
  show(await get(`items/${index}`));
}

async function openUnfinished() {
  await open($("repeat").checked ? "next?all" : "next");
  if (!finished().includes(false)) await end();
}

function openOrEnd(index) {
  return index >= 0 && index < state.view.done.length ? open(index) : end();
}

async function end() {
  const { view } = state;
  if (view.round) {
    state.outcome = await get("outcome");
    const { round, done, covered } = state.outcome;
    const drawnMeanwhile = round.number > view.round.number;
    Object.assign(view, { round, done, covered });
    if (drawnMeanwhile && finished().includes(false)) return openUnfinished();
  }
  state.ended = true;
  clearProblem();
  clearAddress();
  drawFrame();
  $("end").focus();
}

function show(view, index) {
  const isOnScreen = !state.ended && state.view?.questions[0].ticket === view.questions[0].ticket;
  if (!state.view) showSaved(`Labelling as ${view.rater}.`);
  Object.assign(state, { view, ended: false, revisiting: view.done[view.index] });
  clearProblem();
  drawFrame();
  const firstOpen = view.questions.findIndex((question) => question.label === null);
  // The question first, since on a phone the item has the room that the question leaves.
  ask(view.questions[index] ? index : Math.max(0, firstOpen));
  if (!isOnScreen) drawItem();
}

/** Before the page leaves an answer that was entered and not saved. Resolves to `save`, `discard` or `stay`. */
function askAboutUnsaved(question) {
  const label = shortLabel(labelOf(question));
  $("unsaved-title").textContent = `Save ${unsavedInWords(question)} for ${question.name}?`;
  $("unsaved-text").textContent = `If you discard it, ${label ? `the label stays ${label}` : "there is no label"}.`;

  const dialog = $("unsaved");
  dialog.returnValue = "";
  dialog.onkeydown = (event) => {
    if (event.key.toLowerCase() !== "d" || event.ctrlKey || event.metaKey) return;
    // On the page behind, this key may tick an entry.
    event.stopPropagation();
    dialog.close("discard");
  };
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue || "stay")));
}
