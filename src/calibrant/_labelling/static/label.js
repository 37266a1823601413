"use strict";
// The labelling page. It moves on only once the server has answered that a label is on disk.

const $ = (id) => document.getElementById(id);
const NOT_APPLICABLE = "n/a";

let view = null; // the item, as the server last gave it
let active = 0; // the index of the question being asked
let typed = ""; // digits that do not name one choice yet
let ticked = new Set(); // checklist entries, not saved yet
let ended = false;
let outcome = null; // under a plan, what the server says at the end of a round

const question = () => view.questions[active];
// Under a plan, raters share the work unless they ask for the items that others have labelled too.
const finished = () => (view.covered && !$("repeat").checked ? view.covered : view.done);
const byOthers = (index) => finished()[index] && !view.done[index];
const firstUnfinished = () => open($("repeat").checked ? "next?all" : "next");

/** The nearest of this rater's items from `index` on, in a direction. It may be past either end. */
function own(index, direction) {
  while (byOthers(index)) index += direction;
  return index;
}

// Keys that arrive while a label is being saved wait their turn. They are dropped after a failure, and
// when another item has appeared in the meantime, since nobody has read that one.
let queue = Promise.resolve();
let waiting = 0;
let epoch = 0;

function act(action) {
  const asked = epoch;
  document.body.ariaBusy = String(++waiting > 0);
  queue = queue
    .then(() => asked === epoch && action())
    .catch((error) => {
      epoch++;
      $("problem").textContent = error.message;
      $("problem").hidden = false;
      $("problem").scrollIntoView({ block: "nearest" });
    })
    .finally(() => (document.body.ariaBusy = String(--waiting > 0)));
}

async function call(path, body) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const unsaved = body ? "Not saved. " : "";
  const reply = await fetch(path, sent).catch(() => {
    throw new Error(`${unsaved}The server does not answer. Start calibrant label again, then carry on here.`);
  });
  const data = await reply.json().catch(() => ({ error: `The server answered ${reply.status}.` }));
  if (!reply.ok) throw new Error(unsaved + data.error);
  $("problem").hidden = true;
  return data;
}

async function open(index) {
  if (view) await saveNote();
  view = await call(`/api/items/${index}`);
  epoch++;
  ended = false;
  const numbered = view.questions.some((each) => each.step);
  const blocks = view.blocks.map((block) => drawBlock(block, { numbered }));
  $("sources").replaceChildren(...blocks.filter((node) => node.dataset.field !== "output"));
  $("output").replaceChildren(...blocks.filter((node) => node.dataset.field === "output"));
  drawFrame();
  for (const pane of [$("sources"), $("output"), window]) pane.scrollTo(0, 0);
  ask(Math.max(0, view.questions.findIndex((each) => each.label === null)));
}

async function saveNote() {
  if (ended || $("note").value.trim() === question().note) return;
  view = await call("/api/answers", { ticket: question().ticket, note: $("note").value });
  $("note").value = question().note;
}

async function answer(given) {
  const wasDone = view.done[view.index];
  view = await call("/api/answers", { ticket: question().ticket, answer: given, note: $("note").value });
  drawFrame();
  ask(active);
  if (given === null) return;
  // A rater who came back to a finished item walks through it; otherwise the next open question comes up.
  const order = view.questions.map((_, i) => (active + 1 + i) % view.questions.length);
  const next = wasDone ? active + 1 : order.find((i) => view.questions[i].label === null);
  if (next < view.questions.length) return ask(next);
  return goTo(wasDone ? own(view.index + 1, 1) : finished().indexOf(false, view.index + 1));
}

async function goTo(index) {
  if (index >= 0 && index < view.done.length) return open(index);
  await saveNote();
  if (view.round) {
    outcome = await call("/api/outcome");
    const drawnMeanwhile = outcome.round.number > view.round.number;
    Object.assign(view, { round: outcome.round, done: outcome.done, covered: outcome.covered });
    if (drawnMeanwhile && finished().includes(false)) return firstUnfinished();
  }
  epoch++;
  ended = true;
  drawFrame();
}

async function resume() {
  await firstUnfinished();
  if (!finished().includes(false)) await goTo(-1);
}

async function nextRound() {
  await call(`/api/rounds/${view.round.number + 1}`, {});
  await resume();
}

async function turnTo(index) {
  await saveNote();
  if (view.questions[index]) ask(index);
}

function back() {
  const index = own(ended ? view.index : view.index - 1, -1);
  if (index >= 0) return open(index);
}

function choose(choice) {
  typed = "";
  if (question().kind === "level") return answer(choice.label);
  if (!ticked.delete(choice.key)) ticked.add(choice.key);
  drawChoices();
}

/** On a scale up to 10, `1` may be the start of `10`, and so waits for another digit or for Enter. */
function typeDigit(digit) {
  if (question().kind === "share") {
    $("share").value += digit;
    return $("share").focus();
  }
  const starting = (keys) => question().choices.filter((choice) => choice.key.startsWith(keys));
  typed = starting(typed + digit).length ? typed + digit : "";
  const left = typed ? starting(typed) : [];
  return left.length === 1 && left[0].key === typed ? choose(left[0]) : drawChoices();
}

function confirmTyped() {
  const { kind, choices } = question();
  const choice = choices.find((each) => each.key === typed);
  if (choice) return choose(choice);
  if (kind === "checklist") return answer(choices.map((each) => each.key).filter((key) => ticked.has(key)).join(" "));
  if (kind === "share" && $("share").value.trim()) return answer($("share").value.trim());
}

function goOn() {
  if (finished().includes(false)) return resume();
  if (outcome?.more) return nextRound();
}

function annotate() {
  $("note").hidden = false;
  $("note").focus();
}

function button(onClick, ...children) {
  const node = el("button", "", ...children);
  node.onclick = () => act(onClick);
  return node;
}

function drawFrame() {
  const total = view.done.length;
  const done = finished().filter(Boolean).length;
  document.title = `${view.rubric} · ${done} of ${total} labelled`;
  $("rubric").textContent = view.rubric;
  $("rater").textContent = `labelled by ${view.rater}`;
  const round = view.round && `Round ${view.round.number} of at most ${view.round.most}`;
  $("place").textContent = [round, !ended && `Item ${view.index + 1} of ${total}`].filter(Boolean).join(" · ");
  $("count").textContent = `${done} labelled`;
  Object.assign($("progress"), { max: total, value: done });
  $("back").disabled = own(view.index - 1, -1) < 0;
  $("end-back").disabled = own(view.index, -1) < 0;
  $("skip-name").textContent = view.done[view.index] ? "Next" : "Skip";
  $("work").hidden = ended;
  $("end").hidden = !ended;
  $("unfinished").hidden = done === total;
  $("end-title").textContent = done === total ? "Every item is labelled" : `${done} of ${total} items are labelled`;
  $("end-text").textContent =
    `Your labels are in ${view.file}. ` +
    (done === total ? "You can close this page." : "Skipping the hard items biases the sample, so label the rest if you can.");
  if (view.round) drawRound();
}

function drawRound() {
  const shared = view.covered.filter((covered, i) => covered && !view.done[i]).length;
  $("sharing").hidden = !shared;
  if (!$("repeat").checked && shared) $("count").textContent += `, ${shared} by others`;
  if (!ended) return;
  Object.assign($("end-title"), { textContent: outcome.title, className: outcome.decision ?? "" });
  $("end-text").textContent = outcome.text;
  $("end-shared").hidden = !shared || $("repeat").checked;
  $("end-shared").textContent = `Others labelled ${shared} of these items. To give a second opinion on those, tick the box above.`;
  $("command").hidden = !outcome.command;
  $("command").firstChild.textContent = outcome.command;
  $("more").hidden = !outcome.more;
  $("more").firstChild.hidden = !$("unfinished").hidden;
  $("more-name").textContent = `Label round ${view.round.number + 1}`;
}

function ask(index) {
  active = index;
  const asked = question();
  typed = "";
  ticked = new Set(asked.met);
  const tabs = view.questions.map((each, i) => {
    const name = each.step ? `${each.criterion} · step ${each.step}` : each.criterion;
    const label = each.label?.replace(/^(0\.\d\d)\d+$/, "$1");
    return Object.assign(button(() => turnTo(i), name, label && el("b", "", label)), { ariaCurrent: String(i === active) });
  });
  $("questions").replaceChildren(...tabs);
  $("questions").scrollTop = tabs[active].offsetTop - tabs[0].offsetTop;
  $("question").textContent = asked.step ? `Step ${asked.step}: ${asked.text}` : asked.text;
  $("changed").hidden = !asked.changed;
  $("changed").textContent = `The ${asked.changed} changed since you labelled this. Please label it again.`;
  $("na").ariaPressed = String(asked.label === NOT_APPLICABLE);
  $("clear").hidden = asked.label === null;
  $("confirm").hidden = asked.kind === "level";
  Object.assign($("note"), { value: asked.note, hidden: !asked.note });
  Object.assign($("share"), { value: "", hidden: asked.kind !== "share" });
  drawChoices();
  pointAt(asked);
  $("asking").scrollTo(0, 0);
  // With the focus here, Space and Page Down scroll the text.
  $("sources").focus({ preventScroll: true });
}

function drawChoices() {
  const { kind, choices, label } = question();
  const nodes = choices.map((choice) => {
    const text = el("span", "", choice.label !== choice.key && el("b", "", choice.label), choice.text);
    const chosen = kind === "level" ? (typed ? choice.key === typed : choice.label === label) : ticked.has(choice.key);
    return Object.assign(button(() => choose(choice), el("kbd", "", choice.key), text), { ariaPressed: String(chosen) });
  });
  $("choices").replaceChildren(...nodes);
  const hints = { level: "", share: "Count what holds out of the whole, as in 3/4.", checklist: "Tick each that is true, then save." };
  $("hint").textContent = typed ? `${typed}: press Enter, or another digit.` : hints[kind];
}

/** Fades what the judge would not see for this question, and brings what it would see into view. */
function pointAt({ fields, step }) {
  // The output is a conversation's last turn.
  const used = fields.includes("messages") ? [...fields, "output"] : fields;
  const sources = $("sources");
  const first = () => sources.querySelector(".block:not(.unused)");
  const before = first();
  for (const block of $("item").querySelectorAll(".block")) {
    block.classList.toggle("unused", !used.includes(block.dataset.field));
  }
  // While the questions are on one source, the rater keeps their place in it.
  if (first() && first() !== before) sources.scrollTop = first().offsetTop - sources.firstChild.offsetTop;
  for (const part of $("item").querySelectorAll("[data-step]")) {
    part.classList.toggle("current", Number(part.dataset.step) === step);
    part.classList.toggle("later", step !== null && Number(part.dataset.step) > step);
  }
  [...$("item").querySelectorAll(".current")].at(-1)?.scrollIntoView({ block: "nearest" });
}

const ACTIONS = {
  back,
  skip: () => goTo(own(view.index + 1, 1)),
  na: () => answer(NOT_APPLICABLE),
  clear: () => question().label !== null && answer(null),
  confirm: confirmTyped,
  annotate,
  "end-back": back,
  unfinished: resume,
  more: nextRound,
};
const KEYS = {
  arrowleft: back,
  b: back,
  arrowright: ACTIONS.skip,
  s: ACTIONS.skip,
  arrowup: () => turnTo(active - 1),
  arrowdown: () => turnTo(active + 1),
  x: ACTIONS.na,
  n: annotate,
  delete: ACTIONS.clear,
  backspace: ACTIONS.clear,
  enter: confirmTyped,
};
const END_KEYS = { arrowleft: back, b: back, enter: goOn };

for (const [id, action] of Object.entries(ACTIONS)) $(id).onclick = () => act(action);
$("note").onchange = () => act(saveNote);
$("repeat").checked = sessionStorage.getItem("repeat") === "true";
$("repeat").onchange = () => {
  sessionStorage.setItem("repeat", $("repeat").checked);
  $("repeat").blur();
  act(resume);
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!view || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("textarea, input")) {
    if (key !== "Escape" && (key !== "Enter" || event.shiftKey)) return;
    event.preventDefault();
    target.blur();
    if (target === $("share") && key === "Enter") act(confirmTyped);
    return;
  }
  if (key === "Enter" && target.matches("button")) return;
  // `code` finds the digit on keyboards whose top row needs Shift for it.
  const digit = /^\d$/.test(key) ? key : /^Digit(\d)$/.exec(event.code)?.[1];
  const action = ended ? END_KEYS[key.toLowerCase()] : digit ? () => typeDigit(digit) : KEYS[key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) act(action); // a key that is held down must not label item after item
});

window.addEventListener("beforeunload", (event) => {
  if (view && !ended && (waiting || $("note").value.trim() !== question().note)) event.preventDefault();
});

act(resume);
