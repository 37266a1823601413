// A run's items.

const misquotes = (judgment) => withSteps(judgment).some((own) => own.quotes?.some((quote) => !quote.found));
const OUTCOMES = [
  ["under the floor", (judgment) => judgment.floored],
  ["error", (judgment) => judgment.status === "error"],
  ["n/a", (judgment) => judgment.status === "not_applicable"],
  ["quote not in the item", misquotes],
];

function outcomeOptions({ name, anchors, ordered }, index) {
  // The sign keeps a level that is named `error` apart from the outcome.
  const option = (sign, text, test) => ({ value: name + sign + text, text: `${name}: ${text}`, test: (item) => test(item.judgments[index]) });
  const options = anchors.map(([level]) => option("=", level, (judgment) => judgment.level === level));
  if (!ordered) options.push(option(":", "under 1", (judgment) => judgment.value < 1));
  return [...options, ...OUTCOMES.map(([text, test]) => option(":", text, test))];
}

// An item with an error has only a highest possible score.
const scoreOf = (item) => item.overall ?? item.highest ?? 1;
const worstFirst = (a, b) => RANK[a.verdict] - RANK[b.verdict] || scoreOf(a) - scoreOf(b);

function worstOn({ name }, index) {
  const value = (item) => item.judgments[index].value ?? Infinity;
  return { value: `worst:${name}`, text: `Worst ${name} first`, compare: (a, b) => value(a) - value(b) || worstFirst(a, b) };
}

function drawRow(item) {
  const chips = item.judgments.map((own, index) => el("span", toneOf(own), `${criteria[index].name} `, el("b", "", briefly(own))));
  return { verdict: badge(item.verdict, item.verdict), result: item, chips, figure: overallOf(item) };
}

function drawOpened(item) {
  const texts = item.blocks.map((number) => drawMarkedBlock(blocks[number], [item]));
  const judgments = item.judgments.map((judgment, index) => drawJudgment(criteria[index].name, criteria[index], judgment));
  return [
    by.length > 0 && el("p", "soft small", by.map((column, index) => `${column}: ${item.slices[index]}`).join(" · ")),
    drawWhy(item),
    el("div", "beside", el("div", "blocks", texts), el("div", "judgments", judgments)),
  ];
}

const verdicts = ["pass", "fail", "undetermined"].map((value) => ({ value, text: value, test: (item) => item.verdict === value }));

listItems({
  menus: [
    { key: "verdict", label: "Verdict", any: "Any verdict", options: withCounts(verdicts) },
    { key: "outcome", label: "Judgment", any: "Any judgment", options: withCounts(criteria.flatMap(outcomeOptions)) },
  ],
  orders: [
    { value: "worst", text: "Worst first", compare: worstFirst },
    { value: "best", text: "Best first", compare: (a, b) => worstFirst(b, a) },
    ...criteria.map(worstOn),
  ],
  search: searcher((item) => [item]),
  drawRow,
  drawOpened,
});
