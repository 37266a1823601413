"""A teacher model rewords anchors and evaluation steps, searched by GEPA (Agrawal et al., 2025)."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, GEPAAdapter
from gepa.utils import MaxCandidateProposalsStopper, ScoreThresholdStopper

from calibrant._authoring.drafting import as_sentence
from calibrant._authoring.improving.changes import reworded
from calibrant._authoring.improving.examples import MOST_CHARACTERS
from calibrant._authoring.improving.judging import Judging
from calibrant._authoring.improving.parts import Parts, distance, is_miss, notes_on
from calibrant._calibration.consensus import LabelledRow
from calibrant._calibration.consensus import Match
from calibrant._calibration.consensus import matches_of
from calibrant._calibration.rated import Rated
from calibrant._data.text import as_text
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, TEXTS, fenced, object_of
from calibrant._judge.replies.objects import Shown, UnreadableError, entry, only_entry, take_apart
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel, Prompt
from calibrant._models.hosted.replies import Reply
from calibrant._notices import warn
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import partial_view_of
from calibrant._runtime.loop import wait_for

ROUNDS = 6
_ITEMS_IN_A_ROUND = 10
_MOST_CASES = 20  # an item may have a label for each of many steps
_MOST_STEPS = 8
_LONGEST_SENTENCE = 600
_LEVELS_IN_USUAL_ROOM = 5
_WORDING = "wording"  # anchors and steps must fit each other, so they are one component of a candidate

_Candidate = dict[str, str]
_Cases = Mapping[str, Sequence[Mapping[str, Any]]]


def rewordings(criterion: Criterion, parts: Parts, judging: Judging, teacher: ChatModel) -> list[Criterion]:
    """The wordings that did better than their parents on some of the choosing items.

    The search is seeded and keeps no state of its own: a rerun retraces it through the cache.
    """
    adapter = _Adapter(criterion, parts, judging, teacher)
    result: Any = optimize(
        seed_candidate=_candidate(criterion),
        trainset=list(parts.choosing),
        adapter=adapter,
        reflection_minibatch_size=min(_ITEMS_IN_A_ROUND, len(parts.choosing)),
        perfect_score=0.0,
        stop_callbacks=[MaxCandidateProposalsStopper(ROUNDS), ScoreThresholdStopper(0.0), adapter.has_failed],
        logger=_Silence(),
        seed=0,
    )
    if adapter.failure:
        raise adapter.failure
    return [_criterion(criterion, candidate) for candidate in result.candidates[1:]]


def _candidate(criterion: Criterion) -> _Candidate:
    return {_WORDING: json.dumps([list(criterion.anchors.values()), criterion.evaluation_steps])}


def _criterion(original: Criterion, candidate: _Candidate) -> Criterion:
    anchors, steps = json.loads(candidate[_WORDING])
    return reworded(original, dict(zip(original.anchors, anchors, strict=True)), steps)


class _Silence:
    """gepa's own logger prints on stdout."""

    def log(self, message: str) -> None:
        pass


class _Adapter(GEPAAdapter[Rated, list[LabelledRow], None]):
    def __init__(self, criterion: Criterion, parts: Parts, judging: Judging, teacher: ChatModel) -> None:
        self._criterion, self._parts, self._judging, self._teacher = criterion, parts, judging, teacher
        self.failure: Exception | None = None
        self.propose_new_texts = self._propose

    def has_failed(self, gepa_state: object) -> bool:
        return self.failure is not None

    def evaluate(
        self, batch: list[Rated], candidate: _Candidate, capture_traces: bool = False
    ) -> EvaluationBatch[list[LabelledRow], None]:
        """An item's score is its weighted error, negated. A row with no judgment counts at its worst."""
        criterion = _criterion(self._criterion, candidate)
        self._judging.rows(criterion, list({rated.id: rated for rated in batch}.values()))
        scores, traces = [], []
        for rated in batch:
            rows = [row for row in self._judging.rows(criterion, [rated]) if row.said and row.said.valued]
            matches = matches_of(criterion, rows)
            error = sum(distance(criterion, match) for match in matches) + len(rows) - len(matches)
            scores.append(-error * self._parts.weight(rated))
            traces.append(rows)
        return EvaluationBatch([None] * len(batch), scores, traces if capture_traces else None)

    def make_reflective_dataset(
        self,
        candidate: _Candidate,
        eval_batch: EvaluationBatch[list[LabelledRow], None],
        components_to_update: list[str],
    ) -> _Cases:
        """The disagreements first. The agreements show what must not be lost."""
        rows: dict[tuple[str, int | None], LabelledRow] = {}
        for trace in eval_batch.trajectories or ():
            rows |= {(row.rated.id, row.step): row for row in trace}
        matches = sorted(matches_of(self._criterion, rows.values()), key=lambda match: not is_miss(match))
        return {_WORDING: [_case(self._criterion, match) for match in matches[:_MOST_CASES]]}

    def _propose(
        self, candidate: _Candidate, reflective_dataset: _Cases, components_to_update: list[str]
    ) -> _Candidate:
        criterion = _criterion(self._criterion, candidate)
        try:
            outcome = wait_for(_reword(self._teacher, criterion, reflective_dataset[_WORDING]))
            self._judging.check_budget()
        except Exception as error:  # gepa would log it and go on, and a bad key would pass for "no gain"
            self.failure = error
            return {}
        if isinstance(outcome, Failure):
            warn(f"{criterion.name}: the teacher gave no wording in one round: {outcome.error}.")
            return {}
        return _candidate(outcome)


def _case(criterion: Criterion, match: Match) -> dict[str, Any]:
    item = match.row.item
    assert item is not None
    view = dict(partial_view_of(item, criterion))
    if criterion.each and match.row.step is None:
        view["steps"] = as_text(item.get("steps") or item.get("messages"))
    if notes := notes_on(criterion, match):
        view["raters_note"] = " ".join(notes)
    if is_miss(match) and match.row.judgment.reason:
        view["judges_reason"] = match.row.judgment.reason
    shown = {name: _shortened(text) for name, text in view.items()}
    return {"text": fenced(shown), "raters": match.said.median, "judge": match.row.judgment.level}


def _shortened(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    kept = MOST_CHARACTERS // 2
    return f"{text[:kept]}\n[{len(text) - 2 * kept:,} characters left out]\n{text[-kept:]}"


async def _reword(
    teacher: ChatModel, criterion: Criterion, cases: Sequence[Mapping[str, Any]]
) -> Criterion | Failure:
    text = render(
        "improve.j2",
        question=criterion.question,
        anchors=list(criterion.anchors.items()),
        steps=criterion.evaluation_steps,
        cases=cases,
        most_steps=max(_MOST_STEPS, len(criterion.evaluation_steps)),
    )
    anchors = object_of(**{str(level): TEXT for level in criterion.anchors})
    room = 1 + len(criterion.anchors) // _LEVELS_IN_USUAL_ROOM
    prompt = Prompt((text,), object_of(anchors=anchors, evaluation_steps=TEXTS), room=room)
    (outcome,) = await ask(teacher, prompt, lambda reply: _read_wording(reply, criterion))
    return outcome


def _read_wording(reply: Reply, criterion: Criterion) -> Criterion:
    """Only the text of the criterion's own levels is read, so a teacher can change nothing else."""
    answer = take_apart(reply, Shown(""))
    _, written_anchors = only_entry(answer, "anchors")
    _, written_steps = only_entry(answer, "evaluation_steps")
    if not isinstance(written_anchors, Mapping):
        raise UnreadableError('"anchors" is not an object with a sentence for each level')
    most = max(_MOST_STEPS, len(criterion.evaluation_steps))
    if not isinstance(written_steps, list) or len(written_steps) > most:
        raise UnreadableError(f'"evaluation_steps" is not a list of up to {most} sentences')
    anchors = {}
    for level, old in criterion.anchors.items():
        anchors[level] = _new_or_kept(entry(written_anchors, str(level)), [old], f"level {level}")
    if len({anchor.casefold() for anchor in anchors.values()}) < len(anchors):
        raise UnreadableError("two levels have the same anchor")
    steps = [_new_or_kept(step, criterion.evaluation_steps, "a step") for step in written_steps]
    return reworded(criterion, anchors, steps)


def _new_or_kept(written: object, earlier: Sequence[str], what: str) -> str:
    """Text that differs from the author's only in its spacing stays as the author has it."""
    sentence = as_sentence(written, what)
    for old in earlier:
        if old.split() == sentence.split():
            return old
    if len(sentence) > _LONGEST_SENTENCE:
        raise UnreadableError(f"{what} is longer than {_LONGEST_SENTENCE} characters")
    return sentence
