// The labelling page: this module connects the controls to the others, and opens the first item.

import { ACTIONS, whenRead, whenStill } from "./actions.js";
import { choose, onNoteInput, onShareInput, turnTo } from "./answering.js";
import { $ } from "./dom.js";
import { hasUnsavedAnswer, hasUnsavedNote, sending } from "./drafts.js";
import { admitAnswer, guardClicks, isHeld } from "./gate.js";
import { listenToKeys } from "./keyboard.js";
import { jump, resume, start } from "./moving.js";
import { makeRoomToRead } from "./panel.js";
import { saveNotes } from "./saving.js";
import { readAddress, state } from "./state.js";

function onButtonIn(group, action) {
  group.onclick = (event) => {
    const index = [...group.children].indexOf(event.target.closest("button"));
    if (index >= 0) action(index);
  };
}

for (const [id, action] of Object.entries(ACTIONS)) $(id)?.addEventListener("click", () => action());
onButtonIn($("choices"), whenRead(choose));
onButtonIn($("questions"), whenStill(turnTo));
for (const type of ["touchmove", "wheel", "click"]) $("item").addEventListener(type, makeRoomToRead, { passive: true });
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
window.addEventListener("beforeunload", (event) => {
  const questions = state.view?.questions ?? [];
  if (sending.size || questions.some(hasUnsavedAnswer) || questions.some(hasUnsavedNote)) event.preventDefault();
});

guardClicks();
listenToKeys();
start(readAddress());
