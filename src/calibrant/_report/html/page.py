"""Rendering a template into one file, with its styles, scripts and data, and the terms that it uses."""

import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from calibrant._bundled import GLOSSARY
from calibrant._errors import counted, listed
from calibrant._report.figures import class_mean, dollars, number, usage_line, with_interval
from calibrant._results.summary import slice_label

ASSETS = Path(__file__).parent / "assets"
# What a page with a list of items needs before its own script.
LIST_SCRIPTS = ("item.js", "judgment.js", "search.js", "list.js")


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (counted, listed, class_mean, dollars, usage_line, with_interval, number, coded, slice_label)
    environment.filters.update({function.__name__: function for function in filters})
    return environment


def render_page(name: str, scripts: Sequence[str] = (), data: object = None, **variables: Any) -> str:
    """`data` is for the page's script. The page's policy lets no other script run and nothing load."""
    script = _joined(*scripts, "print.js")
    # Without `<`, no text can end the element that holds it.
    embedded = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    template = _templates().get_template(f"{name}.html.j2")
    return template.render(
        variables,
        style=Markup(_joined("base.css", "report.css", "measures.css")),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(embedded),
        terms=Terms(),
    )


def _joined(*names: str) -> str:
    return "\n".join((ASSETS / name).read_text(encoding="utf-8") for name in names)


class Link(NamedTuple):
    text: str
    address: str


def items_link(text: str, filters: Mapping[str, str]) -> Link:
    """To the page's list of items. `assets/list.js` reads the address."""
    return Link(text, f"#{urlencode(filters)}")


def coded(text: str) -> Markup:
    """A message for the terminal, with its `names` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


# Each term that a page uses is explained by its line in docs/glossary.md.

_ENTRY = re.compile(r"^- \*\*(?P<title>.+?)\*\*(?: \(`(?P<key>[^`]+)`\))?: (?P<line>.*(?:\n  .*)*)", re.M)

# How a message may spell the terms that no reader can be expected to know.
_AS_WRITTEN = ("alpha", "bleu", "chrf", "head", "kappa", "pool", "record", "regression", "undetermined")
_SPELLINGS = {
    **{key: key for key in (*_AS_WRITTEN, "out of fold")},
    **{key: f"{key}s?" for key in ("anchor", "floor", "group", "slice")},
    **{key: key.title() for key in ("kendall", "pearson", "spearman")},
    "--align": r"`?--align`?|[Aa]lign(?:ment|ed)",
    "--fit": r"`?--fit`?|[Ff]itted",
    "--split": r"`?--split (?:dev|test)`?|(?:dev|test) half",
    "adjacent": r"within one level",
    "exact": r"exact agreement",
    "rouge": r"rouge_[12l]",
    "tnr": r"true-fail rate",
    "tpr": r"true-pass rate",
    "weighted_kappa": r"weighted kappa",
}
_TERM_OR_CODE = rf"(?<![\w`-])(?:{'|'.join(_SPELLINGS.values())})(?![\w`-])|`[^`]+`|(?<![\w-])--[a-z][a-z-]*"
# A line may break on either side of a button, so the punctuation beside one is kept with it.
_PUNCTUATED = re.compile(rf"(?P<before>\(?)(?P<term>{_TERM_OR_CODE})(?P<after>[).,:;]*)")


@dataclass(frozen=True)
class Term:
    title: str
    line: str

    @property
    def id(self) -> str:
        return "term-" + re.sub(r"\W+", "-", self.title.lower())


@cache
def glossary() -> Mapping[str, Term]:
    """By the key in brackets, or else by the title in lower case."""
    terms = {}
    for entry in _ENTRY.finditer(GLOSSARY.read_text(encoding="utf-8")):
        terms[entry["key"] or entry["title"].lower()] = Term(entry["title"], " ".join(entry["line"].split()))
    return terms


class Terms:
    """One page's. Each use is noted, so that the page can end with the lines of just those terms."""

    def __init__(self) -> None:
        self.used = {glossary()["interval"]}  # the footer speaks of them

    def include(self, *keys: str) -> str:
        """For terms that the page uses with no button. It prints nothing."""
        self.used.update(glossary()[key] for key in keys)
        return ""

    def button(self, key: str, text: str | None = None) -> Markup:
        """The term's title, or other `text`, which shows its line when it is pressed."""
        self.include(key)
        term = glossary()[key]
        return Markup('<button class="term" popovertarget="{}">{}</button>').format(
            term.id, text or term.title
        )

    def explained(self, message: str) -> Markup:
        """A message with a button on each term, and its flags and `names` set as code."""
        return Markup(_PUNCTUATED.sub(self._marked_up, str(escape(message))))

    def _marked_up(self, found: re.Match[str]) -> str:
        """`found` is in text that is already escaped."""
        written = text = found["term"]
        if written.startswith(("--", "`--")):
            text = f'<code class="flag">{written.strip("`")}</code>'
        elif written.startswith("`"):
            text = f"<code>{written.strip('`')}</code>"
        for key, spelling in _SPELLINGS.items():
            if re.fullmatch(spelling, written):
                text = self.button(key, Markup(text))
        return f'<span class="whole">{found["before"]}{text}{found["after"]}</span>'
