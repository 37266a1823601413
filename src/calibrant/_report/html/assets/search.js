// Search that finds what a person would type: case, accents, spacing, Markdown and the shape of marks do not matter.

const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ" };

function fold(text) {
  let plain = text.toLowerCase();
  if (/[^\0-\x7f]/.test(plain)) {
    plain = text
      .replace(/[‘’‚‛ʼ´]/g, "'")
      .replace(/[“”„‟«»「」]/g, '"')
      .normalize("NFKD")
      .toLowerCase()
      .replace(/[\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\p{Cf}]/gu, "") // accents, vowel points and what is invisible
      .replace(/[ßæœøłđıς]/g, (letter) => PLAIN_LETTERS[letter])
      .replace(/[‐–—−]/g, "-");
  }
  return plain.replace(/[*`]+|\b_+|(?<!_)_+\b/g, "").replace(/\s{2,}|[^\S ]/g, " ");
}

/** Every word must be there. Quotation marks make one word of several, even before they are closed. */
function wordsIn(query) {
  const words = [];
  for (const [word, phrase] of fold(query).matchAll(/"([^"]*)"?|[^\s"]+/g)) {
    words.push(phrase?.trim() ?? (word.replace(/^['(]+|['.,;:!?)]+$/g, "") || word));
  }
  return words.filter(Boolean);
}

/** A function from a query to a test of an item. `resultsOf` gives an item's result in each run. */
function searcher(resultsOf) {
  const textsOf = (item) => [item.id, ...item.slices, ...resultsOf(item).flatMap(judgmentTexts)];
  const blocksOf = (item) => resultsOf(item).flatMap((result) => result.blocks);
  const folded = (texts) => texts.filter(Boolean).map(fold).join("\n"); // no phrase runs from one text into the next
  let index = null; // built at the first search

  function holding(word) {
    index ??= {
      blocks: blocks.map((block) => folded(block.parts.map((part) => part.text))),
      items: new Map(items.map((item) => [item, folded(textsOf(item))])),
    };
    const inBlock = index.blocks.map((text) => text.includes(word));
    return (item) => blocksOf(item).some((number) => inBlock[number]) || index.items.get(item).includes(word);
  }

  return (query) => {
    const tests = wordsIn(query).map(holding);
    return (item) => tests.every((test) => test(item));
  };
}
