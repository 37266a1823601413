// From a key to an action.

import { ACTIONS, whenRead } from "./actions.js";
import { finishNote, typeShortcut } from "./answering.js";
import { $ } from "./dom.js";
import { isHeld, stumble } from "./gate.js";
import { onListKey } from "./list.js";
import { shortcutsOf } from "./panel.js";
import { focusReader, scrollLines, scrollPage, scrollToEnd } from "./reader.js";
import { question, state } from "./state.js";

// No choice is given one of these letters: see views.py.
const ALWAYS = { arrowleft: "back", b: "back", u: "undo", l: "show-list", "?": "show-help" };
const AT_END = { ...ALWAYS, enter: "afterEnd" };
const ON_ITEM = {
  ...ALWAYS,
  arrowright: "skip",
  s: "skip",
  arrowup: "previousQuestion",
  arrowdown: "nextQuestion",
  enter: "confirm",
  x: "na",
  n: "annotate",
  delete: "clear",
  backspace: "clear",
  r: "raw",
  o: "unfold",
};
const SCROLLS = {
  " ": (event) => scrollPage(event.shiftKey ? -1 : 1),
  pagedown: () => scrollPage(1),
  pageup: () => scrollPage(-1),
  j: (event) => scrollLines($(event.shiftKey ? "asking" : "item"), 1),
  k: (event) => scrollLines($(event.shiftKey ? "asking" : "item"), -1),
  end: () => scrollToEnd(1),
  home: () => scrollToEnd(-1),
};
const TOGETHER = 30; // milliseconds within which two keys that are both down came from one finger

let down = null; // the last key that acted, until it is let go
let hasTyped = false; // in the box that has the focus

export function listenToKeys() {
  document.addEventListener("keydown", onKey);
  document.addEventListener("keyup", (event) => event.code === down?.code && (down = null));
  document.addEventListener("focusin", () => (hasTyped = false));
  document.addEventListener("input", () => (hasTyped = true));
}

function onKey(event) {
  // Safari ends a composition before it sends the Enter that ended it, and marks that key only by its code.
  if (!state.view || event.isComposing || event.keyCode === 229) return;
  // A key that is held down acts once, wherever the focus has gone since.
  if (event.repeat && (event.key === "Enter" || event.code === down?.code)) return event.preventDefault();
  if ($("list").open) return onListKey(event);
  if (document.querySelector("dialog[open]")) return;

  const key = keyOf(event);
  const inBox = event.target === $("note") || event.target === $("share");
  const isUndo = key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey && !event.altKey;
  if (isUndo && !(inBox && hasTyped)) return act(event, ACTIONS.undo);
  if (inBox) return onKeyInBox(event, key);
  if (!event.ctrlKey && !event.metaKey && !event.altKey && !isOwnKey(event.target, key)) onCommand(event, key);
}

/** The key's place stands in for it where the layout has no Latin letters, or needs Shift for digits. */
function keyOf({ key, code, shiftKey }) {
  const typed = key.normalize("NFKC").toLowerCase();
  const place = /^(?:Digit|Key)(.)$/.exec(code)?.[1].toLowerCase();
  if (!place || typed.length > 1 || /[a-z0-9]/.test(typed)) return typed;
  if (code.startsWith("Digit")) return shiftKey ? typed : place;
  return /\p{L}/u.test(typed) ? place : typed;
}

/** Whether the control that has the focus uses this key itself. */
function isOwnKey(target, key) {
  if (target.matches("button")) return key === "enter" || key === " ";
  if (target.matches("input")) return key === " ";
  return target.matches(".table:focus-visible") && (key === "arrowleft" || key === "arrowright");
}

function onKeyInBox(event, key) {
  if (key === "escape") return act(event, focusReader);
  if (key !== "enter" || event.shiftKey) return;
  act(event, event.target === $("note") ? finishNote : ACTIONS.confirm);
}

function onCommand(event, key) {
  const isCharacter = key.length === 1;
  if (isCharacter && isHeld("stumbling")) return act(event, stumble);
  if (!state.ended && SCROLLS[key]) {
    event.preventDefault();
    return SCROLLS[key](event);
  }
  const name = (state.ended ? AT_END : ON_ITEM)[key];
  if (name) return act(event, ACTIONS[name]);
  if (state.ended || !isCharacter) return;

  if (question().kind === "share" && /[0-9.,]/.test(key)) return act(event, () => whenRead(startShare)(key));
  if (shortcutsOf(question()).join("").includes(key)) return act(event, () => whenRead(typeShortcut)(key));
  // Most likely the start of a note that was not opened, whose other letters must not be taken for answers.
  act(event, () => stumble(`${key.toUpperCase()} does nothing here. N opens a note, and ? lists the keys.`));
}

function startShare(key) {
  $("share").value += key;
  $("share").focus();
  $("share").dispatchEvent(new Event("input", { bubbles: true }));
}

function act(event, action) {
  event.preventDefault();
  if (event.repeat) return;
  const isSlip = down && event.timeStamp - down.timeStamp < TOGETHER && event.key.length === 1;
  down = event;
  if (isSlip) stumble("Two keys came at once, and the second was ignored.");
  else action();
}
