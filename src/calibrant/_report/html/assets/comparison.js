// The items that changed between two runs, each with its two versions side by side.
// Where labels decide, the items are the labelled pairs, and each has the judge's view of it as `judge`.

const SIDES = { base: "Base", new: "New" };
const MOVE_TONES = { worse: "fail", better: "pass", changed: "undetermined", unknown: "undetermined" };
const DIFFERENCE_TAGS = { base: "del", new: "ins" };
const names = [...new Set([...criteria.new, ...criteria.base].map((criterion) => criterion.name))];

const changeOf = (item) => (item.base.verdict === item.new.verdict ? "same verdict" : `${item.base.verdict} to ${item.new.verdict}`);
const moveOf = (item, name) => item.moves.find(([own]) => own === name)?.[1];
const verdictGain = (item) => RANK[item.new.verdict] - RANK[item.base.verdict];
const overallGain = (item) => item.new.overall - item.base.overall || 0;
const worstFirst = (a, b) => verdictGain(a) - verdictGain(b) || overallGain(a) - overallGain(b);

/** A criterion and its judgment in one run, or nothing where that run's rubric lacks it. */
function judged(item, side, name) {
  const index = criteria[side].findIndex((criterion) => criterion.name === name);
  return index < 0 ? null : { criterion: criteria[side][index], judgment: item[side].judgments[index] };
}

function drawChips(item, whose = "") {
  return item.moves.map(([name, move]) => {
    const [before, after] = Object.keys(SIDES).map((side) => judged(item, side, name).judgment);
    const words = before.level === after.level ? [before.shown, after.shown] : [before, after].map(briefly);
    return el("span", MOVE_TONES[move], `${whose}${name} `, el("b", "", words.join(" → ")));
  });
}

function drawRow(item) {
  const chips = [...drawChips(item), ...(item.judge ? drawChips(item.judge, "judge's ") : [])];
  const verdict = verdictGain(item) ? badge(item.new.verdict, changeOf(item)) : badge("none", `still ${item.new.verdict}`);
  const gain = Number(overallGain(item).toFixed(2));
  const isKnown = "overall" in item.base && "overall" in item.new;
  return { verdict, result: item.new, chips, figure: isKnown ? (gain > 0 ? "+" : "") + gain.toFixed(2) : "–" };
}

/** One row with a cell for each run. Where the cells are stacked, as on a phone, each names its run. */
function drawPair(drawCell) {
  const cells = Object.entries(SIDES).map(([side, name]) => el("div", side, el("p", "caps run-name", name), drawCell(side)));
  return el("div", "pair", cells);
}

/** A field that is the same in both runs is drawn once. */
function drawField(item, field) {
  const view = item.judge ?? item;
  const blockOf = (side) => view[side].blocks.map((number) => blocks[number]).find((block) => block.field === field);
  if (blockOf("base") === blockOf("new")) {
    const block = drawMarkedBlock(blockOf("new"), [view.base, view.new]);
    block.querySelector("h4").append(", the same in both runs");
    return [block];
  }
  const differences = item.differences[field];
  const pair = drawPair((side) => {
    const spans = differences?.[side].map((span) => [...span, DIFFERENCE_TAGS[side]]);
    return blockOf(side) ? drawMarkedBlock(blockOf(side), [view[side]], spans) : el("p", "soft", `No ${field}.`);
  });
  return [field in item.differences && el("p", "soft small", markingOf(differences)), pair];
}

function markingOf(differences) {
  if (!differences) return "The two below differ too much for marks to help.";
  if (!differences.base.length && !differences.new.length) return "The two below have the same words, in another layout.";
  return "What is underlined differs between the two below.";
}

function drawVerdict(result, side) {
  const overall = el("span", "soft small", `overall ${overallOf(result)}`);
  return [el("div", "title start", el("h4", "", `${SIDES[side]} run`), badge(result.verdict, result.verdict), overall), drawWhy(result)];
}

function drawJudgments(item, name, title) {
  return drawPair((side) => {
    const own = judged(item, side, name);
    if (!own) return el("p", "soft", `This run has no ${name}.`);
    const node = drawJudgment(title, own.criterion, own.judgment);
    const move = side === "new" && moveOf(item, name);
    if (move) node.firstChild.append(badge(MOVE_TONES[move], move));
    return node;
  });
}

function drawOpened(item) {
  const fields = new Set([...item.new.blocks, ...item.base.blocks].map((number) => blocks[number].field));
  const movedFirst = names.toSorted((a, b) => !moveOf(item, a) - !moveOf(item, b));
  const verdicts = drawPair((side) => drawVerdict(item[side], side));
  verdicts.classList.add("verdicts");
  const views = item.judge ? [[item, ", by the labels"], [item.judge, ", by the judge"]] : [[item, ""]];
  const judgments = movedFirst.flatMap((name) => views.map(([view, whose]) => drawJudgments(view, name, name + whose)));
  const stepwise = judgments.filter((pair) => pair.querySelector(".steps")); // they lead into the texts
  return [...new Set([verdicts, ...stepwise, ...[...fields].flatMap((field) => drawField(item, field)), ...judgments])];
}

const hasMove = (item, move) => item.moves.some(([, own]) => own === move);
const changes = [
  { value: "worse", text: "all that got worse", test: (item) => verdictGain(item) < 0 || hasMove(item, "worse") },
  { value: "unknown", text: "all with an error", test: (item) => hasMove(item, "unknown") },
  ...[...new Set(items.toSorted(worstFirst).map(changeOf))].map((value) => ({ value, text: value, test: (item) => changeOf(item) === value })),
];
const moves = names.flatMap((name) =>
  Object.keys(MOVE_TONES).map((move) => ({ value: `${name}:${move}`, text: `${name}: ${move}`, test: (item) => moveOf(item, name) === move })),
);
const judgeErrors = wrong.map(([value, name, ids]) => ({ value, text: `wrong on ${name}`, test: (item) => ids.includes(item.id) }));
const judgeGap = (item) => Math.abs(overallGain(item) - overallGain(item.judge));

listItems({
  menus: [
    { key: "change", label: "Change", any: "Any change", options: withCounts(changes) },
    { key: "criterion", label: "Criterion", any: "Any criterion", options: withCounts(moves) },
    ...(wrong.length ? [{ key: "judge", label: "The judge", any: "Judge right or wrong", options: withCounts(judgeErrors) }] : []),
  ],
  orders: [
    { value: "worst", text: "Largest drop first", compare: worstFirst },
    { value: "best", text: "Largest gain first", compare: (a, b) => worstFirst(b, a) },
    ...(items[0].judge ? [{ value: "apart", text: "Furthest from the judge first", compare: (a, b) => judgeGap(b) - judgeGap(a) }] : []),
  ],
  search: searcher((item) => Object.keys(SIDES).map((side) => (item.judge ?? item)[side])),
  drawRow,
  drawOpened,
});
