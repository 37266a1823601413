// Draws what the judge made of an item.

const withSteps = (judgment) => [judgment, ...(judgment.steps ?? [])];
const toneOf = (judgment) => (judgment.status === "error" ? "undetermined" : judgment.floored ? "fail" : "");
// The level of several steps is only the worst one's, so their score stays beside it.
const briefly = (judgment) => (judgment.steps ? judgment.shown : (judgment.level ?? judgment.shown));
const badge = (tone, text) => el("span", `badge ${tone}`, text);
const overallOf = (result) => result.overall?.toFixed(2) ?? (result.highest === undefined ? "–" : `≤ ${result.highest.toFixed(2)}`);

/** Whatever is shown of a result's judgments, for the search. */
function judgmentTexts(result) {
  return result.judgments.flatMap(withSteps).flatMap((judgment) => {
    const findings = [...(judgment.claims ?? []), ...(judgment.checklist ?? []), ...(judgment.quotes ?? [])];
    const levelName = Number.isNaN(Number(judgment.level)) && judgment.level;
    return [levelName, judgment.reason, judgment.error, judgment.reply, ...findings.flatMap(({ text, reason }) => [text, reason])];
  });
}

/** A block with the quotes of these results highlighted, and its `differences`: spans of its parts as one text. */
function drawMarkedBlock(block, results, differences = []) {
  const judgments = results.flatMap((result) => result.judgments);
  const marks = judgments.flatMap(withSteps).map((judgment) => judgment.marks?.[block.field] ?? {});
  const spans = block.parts.map((part, index) => {
    const own = [...marks.flatMap((quotes) => quotes[index] ?? []).map((span) => [...span, "mark"]), ...differences];
    differences = spansAfter(part.text, differences);
    return own;
  });
  const node = drawBlock(block, { marks: spans, numbered: judgments.some((judgment) => judgment.steps) });
  node.querySelectorAll(".text").forEach(alignCode);
  for (const image of node.querySelectorAll("img")) {
    const zoom = Object.assign(el("button", "zoom"), { title: "Enlarge or shrink", onclick: () => image.classList.toggle("enlarged") });
    image.replaceWith(zoom);
    zoom.append(image);
  }
  return node;
}

/** Markdown stays as the judge saw it, but the lines of its code and tables get a font that aligns them. */
function alignCode(text) {
  let fenced = false;
  for (const line of text.children) {
    const isFence = /^\s*```[^`]*$/.test(line.textContent);
    line.classList.toggle("code", fenced || isFence || /^\s*\|.*\|\s*$/.test(line.textContent));
    if (isFence) fenced = !fenced;
  }
}

function drawWhy({ verdict, why, ending }) {
  const notice = why && el("p", `notice ${verdict}`, el("b", "", verdict === "fail" ? "Failed: " : "Undetermined: "), `${why}.`);
  return el("div", "why", notice, ending && el("p", "soft small", ending));
}

function drawJudgment(title, criterion, judgment, step) {
  const anchor = !judgment.steps && criterion.anchors.find(([level]) => level === judgment.level)?.[1];
  const findings = [
    ...(judgment.quotes ?? []).flatMap(drawQuote),
    ...(judgment.claims ?? []).flatMap((claim) => drawFinding(claim, "supported", "unsupported")),
    ...(judgment.checklist ?? []).flatMap((entry) => drawFinding(entry, "met", "not met")),
  ];
  const node = el(
    "div", "judgment",
    el("div", "title start", el("h4", "", title), badge(toneOf(judgment), judgment.shown + (judgment.floored ? ", under the floor" : ""))),
    anchor && el("p", "soft small", anchor),
    judgment.error && el("p", "notice text undetermined", judgment.error),
    judgment.reply && el("details", "small", el("summary", "", "The judge's reply"), el("p", "text", judgment.reply)),
    judgment.reason && el("p", "reason text", judgment.reason),
    judgment.asides && el("p", "soft small", judgment.asides.join(" ")),
    findings.length > 0 && el("div", "findings", findings),
    judgment.steps && el("div", "steps", judgment.steps.map((own, i) => drawJudgment(`${title}, step ${i + 1}`, criterion, own, i + 1))),
  );
  if (step) Object.assign(node.dataset, { of: step, tone: toneOf(judgment), shown: briefly(judgment) });
  return node;
}

/** Moves each step's judgment to the end of that step, and leaves in its place a button that leads there. */
function setBesideSteps(opened) {
  const runOf = (node) => node.closest(".base, .new");
  for (const judgment of [...opened.querySelectorAll("[data-of]")].reverse()) {
    const { of: step, tone, shown } = judgment.dataset;
    const run = runOf(judgment);
    const parts = [...opened.querySelectorAll(`[data-step="${step}"]`)].filter((part) => !runOf(part) || runOf(part).className === run.className);
    if (!parts.length) continue;
    const button = el("button", `badge ${tone}`, `step ${step}: `, el("b", "", shown));
    button.addEventListener("click", () => {
      judgment.scrollIntoView({ block: "center" });
      judgment.focus({ preventScroll: true });
    });
    if (run && !runOf(parts[0])) judgment.prepend(run.firstChild.cloneNode(true)); // the run's name
    judgment.tabIndex = -1;
    judgment.replaceWith(button);
    parts.at(-1).after(judgment);
  }
}

function drawQuote({ text, found }) {
  return found ? [badge("", "quote"), el("p", "text", el("mark", "", text))] : [badge("fail", "not in the item"), el("p", "text", text)];
}

function drawFinding({ text, holds, reason, points }, yes, no) {
  // Meeting a checklist entry with negative points is the bad outcome.
  const tone = holds === undefined ? "undetermined" : holds === !(points < 0) ? "pass" : "fail";
  const worth = points === undefined ? null : el("b", "", `${points > 0 ? "+" : ""}${points} `);
  return [
    badge(tone, holds === undefined ? "not judged" : holds ? yes : no),
    el("div", "", el("p", "text", worth, text), reason && el("p", "soft small text", reason)),
  ];
}
