// The header, and the card that follows the last item.

import { $, setText } from "./dom.js";
import { finished, ownItem, state } from "./state.js";

export function drawFrame() {
  const { view, ended } = state;
  const total = view.done.length;
  const done = finished().filter(Boolean).length;
  const byOthers = view.covered?.filter((covered, i) => covered && !view.done[i]).length ?? 0;
  const shared = $("repeat").checked ? 0 : byOthers;
  const round = view.round && `Round ${view.round.number} of at most ${view.round.most}`;

  document.title = `${view.rubric} · ${done} of ${total} labelled`;
  setText("rubric", view.rubric);
  setText("rater", `labelled by ${view.rater}`);
  setText("place", [round, !ended && `Item ${view.index + 1} of ${total}`].filter(Boolean).join(" · "));
  setText("count", shared ? `${done} labelled, ${shared} by others` : `${done} labelled`);
  Object.assign($("progress"), { max: total, value: done });
  $("sharing").hidden = !byOthers;
  $("back").disabled = ownItem(view.index - 1, -1) < 0;
  setText("skip-name", view.done[view.index] ? "Next" : "Skip");
  $("work").hidden = ended;
  $("end").hidden = !ended;
  if (ended) drawEnd(view.round ? state.outcome : sampleOutcome(done, total), shared);
}

function sampleOutcome(done, total) {
  const { file, command } = state.view;
  const where = `Your labels are in ${file}.`;
  if (done < total) {
    const text = `${where} Skipping the hard items biases the sample, so label the rest if you can.`;
    return { title: `${done} of ${total} items are labelled`, text, command };
  }
  const next = command ? "The command below turns your notes into criteria." : "You can close this page.";
  return { title: "Every item is labelled", text: `${where} ${next}`, command };
}

function drawEnd({ title, text, decision, command, more }, shared) {
  const { index, round } = state.view;
  const hasUnfinished = finished().includes(false);
  setText("end-title", title);
  $("end-title").className = decision ?? "";
  setText("end-text", text);
  $("end-shared").hidden = !shared;
  setText("end-shared", `Others labelled ${shared} of these items. To give a second opinion on those, tick the box above.`);
  $("command").hidden = !command;
  $("command").firstChild.textContent = command;
  $("end-back").disabled = ownItem(index, -1) < 0;
  $("unfinished").hidden = !hasUnfinished;
  $("more").hidden = !more;
  $("more").querySelector("kbd").hidden = hasUnfinished;
  if (more) setText("more-name", `Label round ${round.number + 1}`);
}
