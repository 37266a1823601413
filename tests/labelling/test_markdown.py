"""Rendering drops no visible character, apart from the marks of Markdown that is plainly meant as such."""

import json
import random
from collections import Counter

import pytest
from markdown_it import MarkdownIt

from calibrant._labelling.markdown import markdown_tree

# What Markdown would take marks from, though none is meant.
LITERAL = [
    *("SELECT COUNT(*), COUNT(*) FROM t", "^.*error.*$", "(a+b)*(c+d)*(e+f)", "2*3*4", "2 * 3 * 4", "*x*"),
    *("_x_", "__init__", "x**2 + y**2", "(a+b)**2 + (c+d)**2", "α**2 + β**2", "f(**a, **b)", "**/src/**"),
    *("char **argv, char** envp", 'glob("**test**")', "x **2 + y**", "def f(**opts): return a** b"),
    *("f(**kwargs) and g(**rest)", "**** **** 1234", "f**k s**t", "2 ** 3 ** 4", "~~5~~", "$5 and $6"),
    *(r"$$\frac{1}{2}$$", r"\(x\) \[y\]", r"C:\temp\_old\#2", r"\\server\*", "ends in \\", "> 100 users"),
    *("1984. It was", "007) Bond", "- 5 degrees", "+ 3", "* 4", "# of users", "#### 42", "## A #", "---"),
    *(
        "===",
        "***",
        "``quoted''",
        "`quoted' and `this'",
        "echo `date`",
        "`**kwargs**`",
        "[1]: https://a.example",
    ),
    *(
        "[here](https://a.example/é 'title')",
        "![cat](c.png)",
        "[a](https://a.example/b_c_)",
        "<https://a.example>",
    ),
    *("<b>bold</b> <!-- hidden -->", "&amp; &#42; &lt;", "|x| + |y|", "a | b", "- [x] done", "    indented"),
]
WORDS = ["Note", "Step 1:", "$70", "größer", "重点", "два слова", "`code`"]


def text_of(nodes):
    return "".join(node if isinstance(node, str) else text_of(node["children"]) for node in nodes)


def visible(text):
    return "".join(text.split())


def shown(text):
    return visible(text_of(markdown_tree(text)))


def a_block(draw):
    """Some lines as they are written, and what must be seen of them."""
    literal, words = draw.sample(LITERAL, 3), draw.choice(WORDS)
    cells = [one for one in LITERAL if "|" not in one]
    head, row = draw.sample(cells, 2), draw.sample(cells, 2)
    table = f"| {head[0]} | {head[1]} |\n|:--|--:|\n| {row[0]} | {row[1]} |"
    code = "\n".join([*literal, f"**{words}**", table])
    return draw.choice(
        [
            (literal[0],) * 2,
            (" ".join(one for one in literal if "**" not in one),) * 2,
            (f"- **{words}** {literal[0]}", f"- {words} {literal[0]}"),
            (f"## The **{words}**, too", f"## The {words}, too"),
            (f"```python\n{code}\n```", f"python{code}"),
            (f"````\n```\n{code}\n```\n````", f"```{code}```"),
            (table, "".join(head + row)),
            (f"{table} an extra cell |",) * 2,
        ]
    )


@pytest.mark.parametrize("text", LITERAL)
def test_what_markdown_would_change_is_shown_as_written(text):
    assert text_of(markdown_tree(text)) == text


def test_a_reply_loses_just_the_marks_that_its_writer_meant_as_markdown():
    draw = random.Random(0)
    for _ in range(500):
        written, seen = zip(*(a_block(draw) for _ in range(draw.randint(1, 6))), strict=True)
        text = "\n\n".join(written).replace("\n", draw.choice(["\n", "\r\n"]))
        assert shown(text) == visible("".join(seen)), text


def test_any_jumble_of_symbols_keeps_all_but_the_three_kinds_of_mark():
    draw = random.Random(0)
    pieces = [*"*_`~#>-+=|:\\$&;<[]()!. \t1aé重", "\n", "\n", "**", "```\n", "|-|\n", "|a|\n", " **a** "]
    for _ in range(3000):
        text = "".join(draw.choices(pieces, k=draw.randint(1, 30)))
        seen, rest = shown(text), iter(text)
        assert all(character in rest for character in seen), text  # nothing is added or moved
        lost = Counter(visible(text)) - Counter(seen)
        marks = "*" * (text.count("**") > 1) + "`" * (text.count("```") > 1) + "|-:" * (text.count("|") > 5)
        assert set(lost) <= set(marks) and lost["*"] % 4 == 0, text


@pytest.mark.parametrize("name", ["mtrag", "mrbench"])
def test_real_outputs_lose_only_what_a_commonmark_parser_calls_bold_a_fence_or_a_table(shared_data, name):
    parser = MarkdownIt().enable("table")
    rows = map(json.loads, (shared_data / name / "items.jsonl").read_text(encoding="utf-8").splitlines())
    turns = [turn for row in rows for turn in row.get("messages") or [{"content": row["output"]}]]
    texts = {turn["content"] for turn in turns}
    changed = {
        text: Counter(visible(text)) - Counter(shown(text)) for text in texts if shown(text) != visible(text)
    }
    assert changed
    for text, lost in changed.items():
        tokens = parser.parse(text)
        inline = [child for line in text.splitlines() for child in parser.parseInline(line)[0].children]
        marks = "".join(one.markup for one in inline if one.tag == "strong")
        marks += "".join(2 * one.markup for one in tokens if one.type == "fence")
        marks += "".join(filter("|-:".count, text)) * any(one.tag == "table" for one in tokens)
        assert lost and lost <= Counter(marks), text
