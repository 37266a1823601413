"""The back end for a decision model, which answers all the questions about a view in one call."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from calibrant._commands import option
from calibrant._data.images import MARKER
from calibrant._data.item import as_text
from calibrant._errors import CalibrantError, excerpt
from calibrant._judge.backend import Claims, Preference, Question
from calibrant._judge.embedded import sentences_of
from calibrant._judge.hosted.backend import ModelBackend
from calibrant._judge.hosted.prompts import criterion_text, fenced, opening
from calibrant._judge.hosted.scores import NOT_APPLICABLE
from calibrant._judge.settings import DECISIONS, Judge, price_of
from calibrant._judge.templates import render, templates_hash
from calibrant._models.hosted.chat import Services
from calibrant._models.hosted.decisions import (
    MOST_CHOICES,
    MOST_LEVELS,
    MOST_QUESTIONS,
    DecisionModel,
    Probabilities,
    TypedQuestion,
)
from calibrant._models.hosted.parameters import Connection
from calibrant._models.hosted.secrets import shaping_params
from calibrant._results.judgment import Judgment, Statement
from calibrant._results.signature import JudgeIdentity
from calibrant._rubric.schema import Rubric, locate, origin
from calibrant._rubric.views import View
from calibrant._runtime.loop import gather
from calibrant._scale import Level

# What each answer that a question allows stands for. None is n/a.
Meanings = Mapping[bool | str | int, Level | None]

_TEMPLATES = ("item.j2", "criterion.j2", "checklist.j2", "decision_claim.j2")
_WINNERS = {"A": "output_a is better.", "B": "output_b is better.", "tie": "Neither is better."}
_ROUTING_PARAMS = {"api_version", "base_model"}


class DecisionBackend(ModelBackend):
    model: DecisionModel

    def __init__(self, judge: Judge, rubric: Rubric, services: Services) -> None:
        super().__init__(judge, rubric, services)
        _check_settings(judge)
        _check_rubric(rubric, str(judge.model))
        connection = Connection(
            str(judge.model), judge.api_base, judge.api_key, judge.params, price_of(judge), decides=True
        )
        self.model = DecisionModel(connection, services)
        self._templates = self.prompts_hash(str(judge.model), rubric)
        self._questions_a_call = 1 if judge.calls == "per-criterion" else MOST_QUESTIONS

    @classmethod
    def prompts_hash(cls, model: str, rubric: Rubric) -> str:
        return templates_hash(*_TEMPLATES)

    def identity(self) -> JudgeIdentity:
        versions, calls = tuple(sorted(self.model.versions)), str(self.judge.calls)
        named = super().identity()
        return replace(named, templates=self._templates, method=DECISIONS, versions=versions, calls=calls)

    def prompts(self, view: View, questions: Sequence[Question]) -> list[str]:
        return self._as_texts(opening(view), [_typed(question)[0] for question in _by_name(questions)])

    def claim_prompts(self, output: str, sources: Sequence[str], asked: str | None = None) -> list[str]:
        claims = sentences_of(output)
        return self._as_texts(_sources(sources, asked, claims), _claim_questions(claims))

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        asked = _by_name(questions)
        answers = await self._answers(opening(view), [_typed(question)[0] for question in asked], repeat)
        judgments = {one.name: _judgment(one, answer) for one, answer in zip(asked, answers, strict=True)}
        return [judgments[question.name] for question in questions]

    async def check_claims(self, output: str, sources: Sequence[str], asked: str | None = None) -> Claims:
        """It cannot list claims, so each sentence is one."""
        if MARKER.search(output):
            return Claims(error="`output` holds an image, and a decision model checks only sentences")
        claims = sentences_of(output)
        answers = await self._answers(_sources(sources, asked, claims), _claim_questions(claims))
        findings = []
        for claim, answer in zip(claims, answers, strict=True):
            if isinstance(answer, str):
                return Claims(error=f"checking the claims: {answer}")
            findings.append(Statement(claim, answer[True] > 0.5, probability=answer[True]))
        return Claims(tuple(findings), DECISIONS)

    async def prefer(self, view: View, question: Question) -> Preference:
        criterion = criterion_text(replace(question, optional=False, examples=()))
        typed = {
            "type": "choice",
            "name": question.name,
            "instructions": render("decision_pair.j2", criterion=criterion, best=question.scale.best),
            "choices": [{"value": value, "description": text} for value, text in _WINNERS.items()],
        }
        (answer,) = await self._answers(opening(view), [typed])
        if isinstance(answer, str):
            return Preference(None, error=answer)
        return Preference.of_chances({str(winner): chance for winner, chance in answer.items()})

    def _calls(self, questions: Sequence[TypedQuestion]) -> list[Sequence[TypedQuestion]]:
        size = self._questions_a_call
        return [questions[start : start + size] for start in range(0, len(questions), size)]

    def _as_texts(self, text: str, questions: Sequence[TypedQuestion]) -> list[str]:
        return [f"{text}\n\n{json.dumps(some, ensure_ascii=False)}" for some in self._calls(questions)]

    async def _answers(
        self, text: str, questions: Sequence[TypedQuestion], repeat: int = 0
    ) -> list[Probabilities]:
        answers = await gather(self.model.answers(text, some, repeat) for some in self._calls(questions))
        return list(chain.from_iterable(answers))


def _by_name(questions: Sequence[Question]) -> list[Question]:
    """Reordering a rubric's criteria changes no signature, so it must change no call."""
    return sorted(questions, key=lambda question: question.name)


@lru_cache(maxsize=256)  # every item asks the same questions
def _typed(question: Question) -> tuple[TypedQuestion, Meanings]:
    """A predicate for yes or no, a score for other levels, and a choice for classes or with n/a."""
    anchors: dict[Level | None, str] = dict(question.anchors or ((one, "") for one in question.scale.levels))
    typed: dict[str, object] = {"name": question.name}
    for no, yes in (("no", "yes"), ("false", "true")):
        if anchors.keys() == {no, yes} and not question.optional:
            typed |= {"type": "predicate", "instructions": criterion_text(question)}
            return typed, {False: no, True: yes}
    typed["instructions"] = criterion_text(replace(question, anchors=(), optional=False))
    if question.scale.ordered and not question.optional:
        levels = [{"label": str(level), "description": anchor} for level, anchor in anchors.items()]
        return typed | {"type": "score", "levels": levels}, dict(enumerate(anchors))
    if question.optional:
        anchors[None] = "The question does not apply to this item."
    meanings: Meanings = {NOT_APPLICABLE if level is None else str(level): level for level in anchors}
    choices = [{"value": value, "description": anchors[level]} for value, level in meanings.items()]
    return typed | {"type": "choice", "choices": choices}, meanings


def _judgment(question: Question, answer: Probabilities) -> Judgment:
    if isinstance(answer, str):
        return Judgment.failed(answer)
    _, meanings = _typed(question)
    # litellm has left out any answer that the question does not allow.
    return question.judgment({level: answer.get(value, 0.0) for value, level in meanings.items()}, DECISIONS)


def _sources(sources: Sequence[str], asked: str | None, claims: Sequence[str]) -> str:
    """An output of one sentence, such as "In 1998.", may say nothing without its question."""
    question = {"input": asked} if asked and len(claims) == 1 else {}
    return opening({**question, "context": as_text(tuple(sources))})


def _claim_questions(claims: Sequence[str]) -> list[TypedQuestion]:
    questions: list[TypedQuestion] = []
    for number, claim in enumerate(claims, 1):
        instructions = render("decision_claim.j2", claim=fenced({"claim": claim}))
        questions.append({"type": "predicate", "name": f"claim_{number}", "instructions": instructions})
    return questions


def _check_settings(judge: Judge) -> None:
    if judge.method not in ("auto", DECISIONS):
        raise CalibrantError(
            f"{judge.model} is a decision model, which gives probabilities and no replies to read or sample. "
            f"Give {option('method', DECISIONS)}, and no {option('samples')}."
        )
    if unused := sorted(shaping_params(judge.params).keys() - _ROUTING_PARAMS):
        raise CalibrantError(
            f"A decision model takes no `{excerpt(unused[0], 40)}`, and litellm would drop it. Leave it out."
        )


def _check_rubric(rubric: Rubric, model: str) -> None:
    mend = f"Remove it, or name a chat model in place of {model}."
    if rubric.prompt:
        raise CalibrantError(f"{origin(rubric).where('prompt')}: a decision model takes no `prompt`. {mend}")
    for criterion in rubric.criteria:
        scale = criterion.scale
        if criterion.evidence:
            where = locate(rubric, criterion, "evidence")
            raise CalibrantError(f"{where}: a decision model writes no text, so no `evidence`. {mend}")
        most = MOST_LEVELS if scale.ordered else MOST_CHOICES - criterion.optional
        if len(scale.levels) > most:
            raise CalibrantError(
                f"{locate(rubric, criterion, criterion.kind)}: a decision model takes up to {most} "
                f"{criterion.kind}, not {len(scale.levels)}. Use fewer, or a chat model in place of {model}."
            )
