// A run's items. Only one page of them is in the document, and an item's details only once it is opened.

const PAGE = 50;
const $ = (id) => document.getElementById(id);
const { criteria, by, blocks, items } = JSON.parse($("data").textContent);

let matching = items;
let page = 0;

const withSteps = (judgment) => [judgment, ...(judgment.steps ?? [])];
const misquotes = (judgment) => withSteps(judgment).some((own) => own.quotes?.some((quote) => !quote.found));
const toneOf = (judgment) => (judgment.status === "error" ? "undetermined" : judgment.floored ? "fail" : "");
const badge = (tone, text) => el("span", `badge ${tone}`, text);

// Filters

const OUTCOMES = [
  ["under the floor", (judgment) => judgment.floored],
  ["error", (judgment) => judgment.status === "error"],
  ["n/a", (judgment) => judgment.status === "not_applicable"],
  ["quote not in the item", misquotes],
];
const outcomeTests = [];

criteria.forEach(({ name, anchors, ordered }, index) => {
  const levels = anchors.map(([level]) => [level, (judgment) => judgment.level === level]);
  const short = ordered ? [] : [["under 1", (judgment) => judgment.value < 1]];
  const group = Object.assign(el("optgroup"), { label: name });
  for (const [text, test] of [...levels, ...short, ...OUTCOMES]) {
    const holds = (item) => test(item.judgments[index]);
    const count = items.filter(holds).length;
    if (count) group.append(new Option(`${name}: ${text} (${count.toLocaleString("en")})`, outcomeTests.push(holds) - 1));
  }
  $("outcome").append(group);
});

const sliceMenus = by.map((column, index) => {
  const values = [...new Set(items.map((item) => item.slices[index]))].sort();
  const menu = el("select", "", new Option(`Any ${column}`, ""), values.map((value) => new Option(value.slice(0, 80), value)));
  menu.ariaLabel = column;
  $("order").before(menu);
  return menu;
});

let searchable = null; // built at the first search

function wordsOf(judgment) {
  const findings = [...(judgment.claims ?? []), ...(judgment.checklist ?? []), ...(judgment.quotes ?? [])];
  return [judgment.reason, judgment.error, ...findings.flatMap((finding) => [finding.text, finding.reason])];
}

function holding(word) {
  const lower = (texts) => texts.join("\n").toLowerCase();
  searchable ??= {
    blocks: blocks.map((block) => lower(block.parts.map((part) => part.text))),
    items: new Map(items.map((item) => [item, lower([item.id, ...item.judgments.flatMap(withSteps).flatMap(wordsOf)])])),
  };
  const inBlock = searchable.blocks.map((text) => text.includes(word));
  return (item) => item.blocks?.some((number) => inBlock[number]) || searchable.items.get(item).includes(word);
}

const RANK = { fail: 0, undetermined: 1, pass: 2 };
const worstFirst = (a, b) => RANK[a.verdict] - RANK[b.verdict] || (a.overall ?? -1) - (b.overall ?? -1);
const ORDERS = { worst: worstFirst, best: (a, b) => worstFirst(b, a), input: () => 0 };

function filter() {
  // Every word must be there; quotes make one word of several.
  const words = [...$("search").value.toLowerCase().matchAll(/"([^"]+)"|(\S+)/g)].map((found) => found[1] ?? found[2]);
  const tests = [
    ...words.map(holding),
    $("verdict").value && ((item) => item.verdict === $("verdict").value),
    outcomeTests[$("outcome").value],
    ...sliceMenus.map(({ value }, index) => value && ((item) => item.slices[index] === value)),
  ].filter(Boolean);
  matching = items.filter((item) => tests.every((test) => test(item))).sort(ORDERS[$("order").value]);
  show(0);
}

// The list

function show(wanted) {
  page = wanted;
  const shown = matching.slice(page * PAGE, (page + 1) * PAGE);
  const [first, last, found, all, pages] = [
    page * PAGE + 1, page * PAGE + shown.length, matching.length, items.length, Math.ceil(matching.length / PAGE),
  ].map((count) => count.toLocaleString("en"));
  const filtered = matching.length < items.length ? ` that match, among ${all}` : "";
  $("count").textContent = shown.length ? `Items ${first} to ${last} of ${found}${filtered}` : "No item matches.";
  $("list").replaceChildren(...shown.map(drawItem));
  $("pages").hidden = matching.length <= PAGE;
  $("page").textContent = `Page ${page + 1} of ${pages}`;
  $("previous").disabled = page === 0;
  $("next").disabled = (page + 1) * PAGE >= matching.length;
}

function drawItem(item) {
  const own = (item.blocks ?? []).map((number) => blocks[number]);
  const chips = item.judgments.map((judgment, index) =>
    el("span", toneOf(judgment), `${criteria[index].name} `, el("b", "", judgment.level ?? judgment.shown)),
  );
  const summary = el(
    "summary", "",
    badge(item.verdict, item.verdict),
    Object.assign(el("span", "id", item.id), { title: item.id }),
    el("span", "start", own.at(-1)?.parts.at(-1)?.text.slice(0, 240)),
    el("span", "chips", chips),
    Object.assign(el("span", "overall figure", item.overall?.toFixed(2) ?? "–"), { title: "overall" }),
  );
  const details = el("details", "item", summary);
  const fill = () => {
    details.append(drawOpened(item, own));
    for (const pane of details.querySelectorAll(".block > div")) pane.scrollTop = pane.querySelector("mark")?.offsetTop - 40 || 0;
  };
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

function drawOpened(item, own) {
  const marks = item.judgments.flatMap(withSteps).map((judgment) => judgment.marks ?? {});
  const numbered = item.judgments.some((judgment) => judgment.steps);
  const drawn = own.map((block) => {
    const spans = block.parts.map((_, part) => marks.flatMap((each) => each[block.field]?.[part] ?? []));
    return drawBlock(block, { marks: spans.map((list) => list.sort((a, b) => a[0] - b[0])), numbered });
  });
  const judgments = item.judgments.map((judgment, index) => drawJudgment(criteria[index].name, criteria[index], judgment));
  const why = item.why && el("p", `notice ${item.verdict}`, el("b", "", item.verdict === "fail" ? "Failed: " : "Undetermined: "), `${item.why}.`);
  return el("div", "opened", el("div", "blocks", drawn), el("div", "judgments", why, judgments));
}

function drawJudgment(title, criterion, judgment) {
  const anchor = !judgment.steps && criterion.anchors.find(([level]) => level === judgment.level)?.[1];
  const findings = [
    ...(judgment.quotes ?? []).flatMap(drawQuote),
    ...(judgment.claims ?? []).flatMap((claim) => drawFinding(claim, "supported", "unsupported")),
    ...(judgment.checklist ?? []).flatMap((entry) => drawFinding(entry, "met", "not met")),
  ];
  return el(
    "div", "judgment",
    el("div", "title start", el("h4", "", title), badge(toneOf(judgment), judgment.shown + (judgment.floored ? ", under the floor" : ""))),
    anchor && el("p", "soft small", anchor),
    judgment.error && el("p", "notice text undetermined", judgment.error),
    judgment.reply && el("details", "small", el("summary", "", "The judge's reply"), el("p", "text", judgment.reply)),
    judgment.reason && el("p", "reason text", judgment.reason),
    judgment.asides && el("p", "soft small", judgment.asides.join(" ")),
    findings.length > 0 && el("div", "findings", findings),
    (judgment.steps ?? []).map((step, index) => drawJudgment(`Step ${index + 1}`, criterion, step)),
  );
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

$("filters").addEventListener("input", filter);
for (const [id, move] of [["previous", -1], ["next", 1]]) {
  $(id).addEventListener("click", () => {
    show(page + move);
    $("items").scrollIntoView();
  });
}
filter();
