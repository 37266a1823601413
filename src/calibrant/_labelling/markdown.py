"""Markdown as a tree of plain elements. The page builds it node by node, so no markup reaches the browser.

A rater must see what the judge reads, and `*`, `_`, `#` or `>` is as often maths, code or a path as it is
Markdown. So the text is cut into pieces and styled, and never parsed. Only three kinds of mark are left out,
where they can be nothing else: the fences of a code block, the rules of a table and `**` round words.
"""

import re
from typing import TypedDict


class Element(TypedDict):
    tag: str
    style: str  # a class of the page's
    children: list["Node"]


Node = Element | str

_ROW = r"[ ]*\|.*\|[ ]*\n"
_BLOCK = re.compile(
    rf"""[ ]*(?P<fence>```++)(?P<language>[\w+#-]*)\n (?P<code>(?:(?![ ]*(?P=fence)).*\n)++) [ ]*(?P=fence)\n
    | (?P<head>{_ROW}) [ ]*\|(?P<rule>(?:[ ]*:?-+:?[ ]*\|)+)[ ]*\n (?P<body>(?:{_ROW})+)
    | .*\n""",
    re.VERBOSE,
)
_INLINE = re.compile(
    r"""(?P<code>`[^`]+`)
    | (?<!\S) \*\* (?P<strong>[\w"“$`](?:(?!,[ ])[^*;+={}])*) (?<![\s(/\\]) \*\* (?![\w*/(])
    | (?P<aside>^\#+[ ] | (?<=\])\(https?://[^\s()]+\))""",
    re.VERBOSE,
)
_LINE_STYLES = {"heading": re.compile(r"#{1,6} "), "entry": re.compile(r" *([-*+•]|[0-9]+[.)]) ")}


def markdown_tree(text: str) -> list[Node]:
    nodes: list[Node] = []
    for block in _BLOCK.finditer("".join(line + "\n" for line in text.splitlines())):
        if block["fence"]:
            nodes.append(_element("div", [block["language"]], "language"))
            nodes.append(_element("pre", [block["code"].removesuffix("\n")]))
        elif block["rule"] and (table := _table(block)):
            nodes.append(table)
        else:
            nodes += map(_line, block[0].splitlines())
    return nodes


def _table(block: re.Match[str]) -> Element | None:
    """None where a row has more or fewer cells than there are columns, as when a `|` is part of a cell."""
    rules = block["rule"].split("|")[:-1]
    styles = ["right" if re.fullmatch(" *-+: *", rule) else "" for rule in rules]
    rows: list[Node] = []
    for line in (block["head"] + block["body"]).splitlines():
        cells = re.split(r"(?<!\\)\|", line.strip()[1:-1])
        if len(cells) != len(styles):
            return None
        tag, styled = "td" if rows else "th", zip(cells, styles, strict=True)
        rows.append(_element("tr", [_element(tag, _inline(cell.strip()), style) for cell, style in styled]))
    return _element("table", rows)


def _line(line: str) -> Element:
    style = next((name for name, start in _LINE_STYLES.items() if start.match(line)), "")
    return _element("p", _inline(line), style)


def _inline(text: str) -> list[Node]:
    nodes: list[Node] = []
    end = 0
    for found in _INLINE.finditer(text):
        nodes.append(text[end : found.start()])
        if found["strong"]:
            nodes.append(_element("strong", _inline(found["strong"])))
        elif found["code"]:
            nodes.append(_element("code", [found["code"]]))
        else:
            nodes.append(_element("span", [found["aside"]], "soft"))
        end = found.end()
    return [*nodes, text[end:]]


def _element(tag: str, children: list[Node], style: str = "") -> Element:
    return {"tag": tag, "style": style, "children": children}
