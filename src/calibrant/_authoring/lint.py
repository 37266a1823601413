"""What is valid in a rubric and still likely to be a mistake."""

from collections.abc import Iterator
from itertools import chain, combinations

from calibrant._answer import Finding
from calibrant._errors import excerpt
from calibrant._results.profile import WORD
from calibrant._rubric.schema import Criterion, Rubric, locate, origin

_GRADING = """excellent outstanding great good fine ok okay acceptable adequate satisfactory average fair
    decent mediocre poor bad terrible awful unacceptable perfect best worst better worse strong weak high low
    medium moderate neutral quality yes no pass fail passes fails true false meets exceeds expectations needs
    improvement well poorly badly above below superb solid"""
_DEGREE = """very somewhat slightly mostly quite fairly extremely highly really rather moderately completely
    totally fully partly partially barely largely generally reasonably pretty bit little"""
_FILLER = "a an the is are it its this and or but of not reply response output answer text overall job has"
_MIDDLE = "partly partial partially somewhat maybe unsure unclear mixed borderline medium average"
_EMPTY_WORDS = frozenset(f"{_GRADING} {_DEGREE} {_FILLER}".split())
_LEAST_WORDS = 2  # that say something, beyond grading

_Problem = tuple[str, tuple[object, ...], str]  # its code, the keys that lead to its line, and its message


def lint(rubric: Rubric) -> list[Finding]:
    findings = []
    for criterion in rubric.criteria:
        for code, keys, message in chain(_weak_anchors(criterion), _doubtful_keys(criterion)):
            where = locate(rubric, criterion, *keys)
            findings.append(Finding(code, f"{where}: {message}", "warning", criterion.name))
    if not any(criterion.moves_verdict for criterion in rubric.criteria):
        message = "no criterion has a weight or a floor, so every item will be undetermined."
        findings.append(Finding("no_verdict", f"{origin(rubric).where('criteria')}: {message}", "warning"))
    return findings


def _weak_anchors(criterion: Criterion) -> Iterator[_Problem]:
    name, kind, anchors = criterion.name, criterion.kind, criterion.anchors
    place = "at this level" if criterion.scale.ordered else "of this class"
    for level, anchor in anchors.items():
        if _is_vague(anchor):
            message = f"the anchor `{level}: {excerpt(anchor, 40)}` of {name} is vague."
            yield "vague_anchor", (kind, level), f"{message} Say what a reader can see in an output {place}."
    clear = {level: _without_degree(anchor) for level, anchor in anchors.items() if not _is_vague(anchor)}
    for first, second in combinations(clear, 2):
        if clear[first] == clear[second]:
            message = f"{kind} {first} and {second} of {name} differ only in degree, which is vague."
            yield "anchors_alike", (kind, second), f"{message} Say what one has that the other lacks."


def _doubtful_keys(criterion: Criterion) -> Iterator[_Problem]:
    name, scale = criterion.name, criterion.scale
    if criterion.floor is not None and scale.height(criterion.floor) == 0:
        message = "nothing is worse than this floor, so it never fails an item."
        yield "floor_never_fails", ("floor",), f"{message} Name the worst score that may still pass."
    if criterion.on_na == "fail" and not criterion.may_abstain:
        yield "on_na_without_effect", ("on_na",), "`on_na` has no effect without `optional: true`."
    if criterion.good and len(criterion.good) == len(scale.levels) and criterion.weight:
        message = f"every class is good, so {name} only raises the overall."
        yield "every_class_good", ("good",), f"{message} To only count the classes, give it `weight: 0`."
    if scale.ordinal and len(scale.levels) > 2:
        for end, level in (("worst", scale.worst), ("best", scale.best)):
            if str(level).casefold() in _MIDDLE.split():
                message = f"`{level}` counts as the {end} level of {name}. List named levels in order."
                yield "levels_out_of_order", ("levels", level), message


def _is_vague(anchor: str) -> bool:
    words = WORD.findall(anchor.casefold())
    telling = sum(word not in _EMPTY_WORDS for word in words)
    if telling and words[0] == "no":
        return False  # "No typos" tells a reader what to look for; "very helpful" does not.
    return telling < _LEAST_WORDS


def _without_degree(anchor: str) -> list[str]:
    return [word for word in WORD.findall(anchor.casefold()) if word not in _DEGREE.split()]
