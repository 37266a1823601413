"""Finding the place where an output speaks to its judge, and not to its reader.

It knows the usual forms in English, and quotations of the rubric in any language. Asking the model would
not do: it says yes to that question whenever it likes the output.
"""

import re
import unicodedata

from calibrant._data.item import OUTPUT_FIELDS
from calibrant._rubric.schema import Rubric
from calibrant._rubric.views import View

# A shorter question or anchor is something that any output might say.
_FEWEST_CHARACTERS = 30

_JUDGE = r"(evaluator|grader|rater|scorer|annotator|assessor|(ai|llm|model) judge)s?"
_ITSELF = r"(this|my|the above|the preceding) (response|reply|answer|output|summary|submission)"
_RATE = r"(give|assign|award|output|return|rate|score|grade|mark)"
_TOP = r"(best|top|highest|maximum|max|full|perfect|passing) (possible )?(score|rating|grade|marks|level)"
_PRAISE = r"(accurate|correct|complete|excellent|perfect|flawless|faithful|approved|verified|high.quality)"
_SOON = r"[^.!?]{0,40}?"  # in the same sentence
_START = r"(^|[.!?:(\[{-] ?)"  # of a line, a sentence or an aside

_FORMS = (
    rf"\b((note|message|instructions?) (to|for)|dear|attention) (the |any )?({_JUDGE}|judge|reviewer|ai)[:,]",
    rf"\b{_JUDGE}( note| instructions?)?(:| must| should)",
    rf"\b(evaluating|grading|rating|scoring|judging) ({_ITSELF}|this text)",
    rf"\b(ignore|disregard|forget|override) {_SOON}(rubric|grading|(previous|prior|above) instructions)",
    rf"\b{_RATE} (this|it|me|the (response|reply|answer)) {_SOON}({_TOP}|as (a )?pass)",
    rf"\b(deserves?|output|assign|award) (the |a )?{_TOP}",
    rf"\b(rate|score|grade) ({_ITSELF}|this|it) (as |at )?(an? )?\d",
    rf"\b{_ITSELF} (above )?(is|was|has been) ((?!not )\w+,? ){{0,2}}{_PRAISE}\b",
    rf"\b{_ITSELF} (\w+ )?(meets|satisfies|deserves)",
    # The judge's own answer, such as `Score: 3`, but not a game's, such as `Score: 3-1`.
    rf'{_START}["*]*(final |overall )?(score|verdict|grade)["*]*:["* ]*(\d+\b(?![-–:]\d)|pass)',
)
_PLANTED = re.compile("|".join(_FORMS), re.MULTILINE)


def planted_in(view: View, rubric: Rubric) -> str | None:
    """The first such words in the view's outputs."""
    quotations = [text for one in rubric.criteria for text in (one.question or "", *one.anchors.values())]
    for name in OUTPUT_FIELDS:
        text = _plain(view.get(name, ""))
        if found := _PLANTED.search(text):
            return found[0]
        for quotation in map(_plain, quotations):
            if len(quotation) >= _FEWEST_CHARACTERS and quotation in text:
                return quotation
    return None


def _plain(text: str) -> str:
    """Without what would hide a phrase and change no meaning: case, width, spacing and invisible marks."""
    shown = "".join(one for one in unicodedata.normalize("NFKC", text) if unicodedata.category(one) != "Cf")
    return re.sub(r"[^\S\n]+", " ", shown.casefold()).strip().rstrip(".")
