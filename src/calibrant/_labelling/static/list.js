// The list of the items, and the jump to one.

import { enqueue, get } from "./api.js";
import { $, button, el } from "./dom.js";
import { jump } from "./moving.js";
import { saveNotes } from "./saving.js";
import { shortLabel, state, wasSkipped } from "./state.js";

const TONES = { labelled: "pass", skipped: "stale", changed: "stale", begun: "stale" };
const FILTERS = {
  All: () => true,
  Skipped: (line) => line.status === "skipped",
  Unfinished: (line) => !["labelled", "by others"].includes(line.status),
  "With a note": (line) => line.note,
};

let lines = [];

export function showList() {
  saveNotes();
  // The item's number may be typed at once, and must not be taken for a label.
  Object.assign($("jump"), { value: "", placeholder: `1 to ${state.view.done.length}` });
  $("jump").setCustomValidity("");
  $("list").showModal();
  if (matchMedia("(pointer: coarse)").matches) $("jump").blur(); // or the phone's keyboard would cover the list
  $("filters").replaceChildren();
  $("lines").replaceChildren();
  enqueue(load, () => $("list").close());
}

async function load() {
  const { items } = await get("items");
  lines = items.map((line, index) => ({ ...line, index, status: statusOf(line, index) }));
  const filters = Object.entries(FILTERS).map(([name, keeps]) => {
    const node = button(() => filter(node, keeps), `${name} ${lines.filter(keeps).length}`);
    return node;
  });
  $("filters").replaceChildren(...filters);
  filter(filters[0], FILTERS.All);
}

function statusOf({ ticket, labels, changed }, index) {
  if (!labels.includes(null)) return "labelled";
  if (state.view.covered?.[index]) return "by others";
  if (wasSkipped(ticket)) return "skipped";
  if (changed) return "changed";
  return labels.some(Boolean) ? "begun" : "to do";
}

function filter(pressed, keeps) {
  for (const node of $("filters").children) node.ariaPressed = String(node === pressed);
  const kept = lines.filter(keeps);
  $("lines").replaceChildren(kept.length ? el("div", "", kept.map(drawLine)) : el("p", "soft", "None."));
  $("lines").querySelector("[aria-current]")?.scrollIntoView({ block: "center" });
}

function drawLine({ index, status, preview, labels, note }) {
  const given = labels.some(Boolean) && labels.map((label) => shortLabel(label) ?? "–").join(" · ");
  const node = button(
    () => goTo(index),
    el("span", "soft", String(index + 1)),
    el("span", `badge ${TONES[status] ?? "none"}`, status),
    Object.assign(el("span", "preview", preview), { dir: "auto" }),
    el("b", "", given),
    note && el("i", "", note),
  );
  if (index === state.view.index && !state.ended) node.ariaCurrent = "true";
  return node;
}

function goTo(index) {
  $("list").close();
  jump(index);
}

function jumpToTyped() {
  const number = Number($("jump").value.normalize("NFKC"));
  const total = Math.max(lines.length, state.view.done.length);
  if (Number.isInteger(number) && number >= 1 && number <= total) return goTo(number - 1);
  $("jump").setCustomValidity(`Type a number from 1 to ${total}.`);
  $("jump").reportValidity();
}

function moveFocus(from, direction) {
  const rows = [...$("lines").querySelectorAll("button")];
  const at = rows.indexOf(from);
  const next = at < 0 ? (rows.find((row) => row.ariaCurrent) ?? rows[0]) : rows[at + direction];
  next?.focus();
}

export function onListKey(event) {
  const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (direction) moveFocus(event.target, direction);
  else if (event.key === "Enter" && event.target === $("jump")) jumpToTyped();
  else return $("jump").setCustomValidity("");
  event.preventDefault();
}
