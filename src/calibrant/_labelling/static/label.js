// The labelling page: this module connects the controls to the others, and opens the first item.

import { ACTIONS, whenRead, whenStill } from "./actions.js";
import { choose, onNoteInput, onShareInput, turnTo } from "./answering.js";
import { $ } from "./dom.js";
import { hasUnsavedAnswer, hasUnsavedNote, sending } from "./drafts.js";
import { admitAnswer, guardClicks, isHeld } from "./gate.js";
import { listenToKeys } from "./keyboard.js";
import { jump, resume, start } from "./moving.js";
import { choicesOf } from "./panel.js";
import { saveNotes } from "./saving.js";
import { question, readAddress, state } from "./state.js";

function onButtonIn(group, action) {
  group.onclick = (event) => {
    const index = [...group.children].indexOf(event.target.closest("button"));
    if (index >= 0) action(index);
  };
}

function hasUnsavedWork() {
  const questions = state.view?.questions ?? [];
  return sending.size > 0 || questions.some(hasUnsavedAnswer) || questions.some(hasUnsavedNote);
}

for (const [id, action] of Object.entries(ACTIONS)) $(id)?.addEventListener("click", () => action());
onButtonIn($("choices"), whenRead((index) => choose(choicesOf(question())[index])));
onButtonIn($("questions"), whenStill(turnTo));
for (const closer of document.querySelectorAll("dialog button[value]")) {
  closer.onclick = () => closer.closest("dialog").close(closer.value);
}

$("share").oninput = onShareInput;
$("note").oninput = onNoteInput;
$("note").onblur = saveNotes;
for (const box of [$("share"), $("note")]) {
  box.addEventListener("beforeinput", (event) => {
    if (isHeld("moving") && !admitAnswer()) event.preventDefault();
  });
}

$("repeat").checked = sessionStorage.getItem("repeat") === "true";
$("repeat").onchange = () => {
  sessionStorage.setItem("repeat", $("repeat").checked);
  resume();
};

window.onhashchange = whenStill(() => readAddress() && jump(readAddress().item));
// A phone gives no other warning before it closes a tab.
document.addEventListener("visibilitychange", saveNotes);
window.addEventListener("beforeunload", (event) => hasUnsavedWork() && event.preventDefault());

guardClicks();
listenToKeys();
start(readAddress());
