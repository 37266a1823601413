"""What is valid in a rubric and still likely to be a mistake."""

import re
from collections.abc import Iterator
from itertools import combinations

from calibrant._errors import excerpt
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


def lint(rubric: Rubric) -> list[str]:
    warnings: list[str] = []
    for criterion in rubric.criteria:
        warnings.extend(_vague_anchors(rubric, criterion))
        warnings.extend(_anchors_alike(rubric, criterion))
        warnings.extend(_keys_without_effect(rubric, criterion))
        warnings.extend(_levels_out_of_order(rubric, criterion))
    if not any(criterion.moves_verdict for criterion in rubric.criteria):
        where = origin(rubric).where("criteria")
        warnings.append(f"{where}: no criterion has a weight or a floor, so every item will be undetermined.")
    return warnings


def _vague_anchors(rubric: Rubric, criterion: Criterion) -> Iterator[str]:
    for level, anchor in criterion.anchors.items():
        if _is_vague(anchor):
            yield (
                f"{locate(rubric, criterion, criterion.kind, level)}: the anchor "
                f"`{level}: {excerpt(anchor, 40)}` of {criterion.name} is vague. Say what a reader can see "
                f"in an output {'of this class' if criterion.classes else 'at this level'}."
            )


def _anchors_alike(rubric: Rubric, criterion: Criterion) -> Iterator[str]:
    anchors = criterion.anchors
    clear_levels = [level for level in anchors if not _is_vague(anchors[level])]
    words = {level: _without_degree(anchors[level]) for level in clear_levels}
    for first, second in combinations(clear_levels, 2):
        if words[first] == words[second]:
            yield (
                f"{locate(rubric, criterion, criterion.kind, second)}: {criterion.kind} {first} and {second} "
                f"of {criterion.name} differ only in degree, which is vague. Say what one has that the other "
                "lacks."
            )


def _keys_without_effect(rubric: Rubric, criterion: Criterion) -> Iterator[str]:
    worst = criterion.scale.worst if criterion.scale else 0
    if criterion.floor == worst:
        yield (
            f"{locate(rubric, criterion, 'floor')}: nothing is worse than this floor, so it never fails an "
            "item. Name the worst score that may still pass."
        )
    if criterion.on_na == "fail" and criterion.choices and not criterion.optional:
        yield f"{locate(rubric, criterion, 'on_na')}: `on_na` has no effect without `optional: true`."
    if criterion.good and len(criterion.good) == len(criterion.anchors) and criterion.weight:
        yield (
            f"{locate(rubric, criterion, 'good')}: every class is good, so {criterion.name} only raises the "
            "overall. To count the classes and decide nothing, give it `weight: 0`."
        )


def _levels_out_of_order(rubric: Rubric, criterion: Criterion) -> Iterator[str]:
    scale = criterion.scale
    if scale is None or len(scale.levels) <= 2:
        return
    for end, level in (("worst", scale.worst), ("best", scale.best)):
        if str(level).casefold() in _MIDDLE.split():
            yield (
                f"{locate(rubric, criterion, 'levels', level)}: `{level}` counts as the {end} level of "
                f"{criterion.name}. List named levels in order, from one end to the other."
            )


def _words(anchor: str) -> list[str]:
    # In scripts that have no spaces, each character counts as a word.
    return re.findall(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_]+", anchor.casefold())


def _is_vague(anchor: str) -> bool:
    words = _words(anchor)
    telling = sum(word not in _EMPTY_WORDS for word in words)
    if telling and words[0] == "no":
        return False  # "No typos" tells a reader what to look for; "very helpful" does not.
    return telling < _LEAST_WORDS


def _without_degree(anchor: str) -> list[str]:
    return [word for word in _words(anchor) if word not in _DEGREE.split()]
