// The items that changed between two runs, each with its two versions side by side.
// Where labels decide, the items are the labelled pairs, and each has the judge's view of it as `judge`.

const { criteria, by, blocks, items, wrong } = JSON.parse($("data").textContent);

const SIDES = { base: "Base", new: "New" };
const MOVE_TONES = { worse: "fail", better: "pass", changed: "undetermined" };
const RANK = { fail: 0, undetermined: 1, pass: 2 };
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
    const key = before.level === after.level ? "shown" : "level";
    return el("span", MOVE_TONES[move], `${whose}${name} `, el("b", "", `${before[key] ?? before.shown} → ${after[key] ?? after.shown}`));
  });
}

function drawRow(item) {
  const chips = [...drawChips(item), ...(item.judge ? drawChips(item.judge, "judge's ") : [])];
  const gain = overallGain(item);
  return [
    verdictGain(item) ? badge(item.new.verdict, changeOf(item)) : badge("none", `still ${item.new.verdict}`),
    el("span", "start", blocks[item.new.blocks.at(-1)]?.parts.at(-1)?.text.slice(0, 240)),
    el("span", "chips", chips),
    Object.assign(el("span", "overall figure", gain ? (gain > 0 ? "+" : "") + gain.toFixed(2) : "–"), { title: "change in the overall score" }),
  ];
}

/** One row with a cell for each run. Where the cells are stacked, as on a phone, each names its run. */
function drawPair(drawCell) {
  const cells = Object.entries(SIDES).map(([side, name]) => el("div", side, el("p", "caps run-name", name), drawCell(side)));
  return el("div", "pair", cells);
}

/** A field that is the same in both runs is drawn once. */
function drawField(item, field) {
  const blockOf = (side) => item[side].blocks.map((number) => blocks[number]).find((block) => block.field === field);
  if (blockOf("base") !== blockOf("new")) {
    return drawPair((side) => (blockOf(side) ? drawMarkedBlock(blockOf(side), item[side]) : el("p", "soft", `No ${field}.`)));
  }
  const block = drawMarkedBlock(blockOf("new"), item.base, item.new);
  block.querySelector("h4").append(", the same in both runs");
  return block;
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
  return [verdicts, ...[...fields].map((field) => drawField(item.judge ?? item, field)), ...judgments];
}

const changes = [...new Set(items.toSorted(worstFirst).map(changeOf))].map((value) => ({
  value,
  text: value,
  test: (item) => changeOf(item) === value,
}));
const moves = names.flatMap((name) =>
  Object.keys(MOVE_TONES).map((move) => ({ value: `${name}:${move}`, text: `${name}: ${move}`, test: (item) => moveOf(item, name) === move })),
);
const judgeErrors = wrong.map(([value, name, ids]) => ({ value, text: `wrong on ${name}`, test: (item) => ids.includes(item.id) }));
const judgeGap = (item) => Math.abs(overallGain(item) - overallGain(item.judge));
const textsOf = (item) => [item.id, ...item.slices, ...Object.keys(SIDES).flatMap((side) => judgmentTexts((item.judge ?? item)[side]))];

listItems({
  items,
  menus: [
    { key: "change", label: "Change of verdict", any: "Any change", options: withCounts(changes, items) },
    { key: "criterion", label: "Criterion", any: "Any criterion", options: withCounts(moves, items) },
    ...(wrong.length ? [{ key: "judge", label: "The judge", any: "Judge right or wrong", options: withCounts(judgeErrors, items) }] : []),
    ...sliceMenus(by, items),
  ],
  orders: [
    { value: "worst", text: "Largest drop first", compare: worstFirst },
    { value: "best", text: "Largest gain first", compare: (a, b) => worstFirst(b, a) },
    ...(items[0].judge ? [{ value: "apart", text: "Furthest from the judge first", compare: (a, b) => judgeGap(b) - judgeGap(a) }] : []),
    { value: "input", text: "Input order", compare: () => 0 },
  ],
  search: searcher(items, blocks, (item) => [...item.base.blocks, ...item.new.blocks], textsOf),
  drawRow,
  drawOpened,
});
