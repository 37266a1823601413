"""What a rubric's acceptance record does to scores: it gives them their standing, and it corrects them.

A correction is an alignment or fitted heads. It was learnt for one exact judge, and is applied to no other.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from calibrant._acceptance.record import Record, find_record, load_record, record_path
from calibrant._answer import RELEASE, Answer, Finding, Step, give, warn
from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._results.file import Acceptance, Heading
from calibrant._results.judgment import Judgment, Result, item_of
from calibrant._results.run import Run, heading_of, profile_of_run, run_of, unaccepted, with_heading
from calibrant._results.signature import Signature, judgment_changes, verdict_changes
from calibrant._results.verdicts import rescored
from calibrant._rubric.schema import Rubric, needs_judge
from calibrant._scoring.combining import raw
from calibrant._scoring.heads import Features, FittedJudge, texts_of, under_alignment
from calibrant._scoring.session import Session

# A results file holds no hidden states, so only the model can put a head on, or take one off.
_NOT_READ = Judgment.failed("the record's head has changed since this was scored")


class NotAcceptedError(CalibrantError):
    """The judge was refused because of its record, or for want of one.

    Attributes:
        acceptance: Its `status`, and the `changes` that make the record stale.
        run: The results, if the judge was found to have changed only when all had been scored.
    """

    exit_code = 1

    def __init__(self, acceptance: Acceptance, record: StrPath, remedy: Step, run: Run | None = None) -> None:
        if acceptance.status == "none":
            state = f"there is no acceptance record at {record}"
        elif acceptance.status == "stale":
            state = f"{record} is stale ({'; '.join(acceptance.changes)})"
        else:
            state = f"{record} says {acceptance.status}"
        why = f"The judge is not accepted: {state}."
        super().__init__(f"{why} {remedy.text}")
        self.acceptance, self.run, self._record, self._remedy = acceptance, run, record, remedy
        refusal = replace(unaccepted(acceptance), message=why, effect="fail", remedy=remedy)
        self.answer = Answer.of([refusal], words=RELEASE, headline="The run was stopped.")

    def __reduce__(self) -> tuple[object, ...]:
        return NotAcceptedError, (self.acceptance, self._record, self._remedy, self.run)


@dataclass(frozen=True)
class AppliedRecord:
    """A rubric with the record that is at `path` now, if one is.

    A `planned` signature is from before all the calls are made, so what only they can tell is no change.
    """

    rubric: Rubric
    path: Path
    record: Record | None

    @classmethod
    def find(cls, rubric: Rubric, named: StrPath | None = None, *, must_exist: bool = True) -> Self:
        """The rubric's record, or the one that is `named`. Only a named one can be required to exist."""
        path = record_path(rubric, named)
        record = load_record(path)
        if record is None and named is not None and must_exist:
            raise CalibrantError(f"There is no record at {path}. Check it, or leave {option('record')} out.")
        return cls(rubric, path, record)

    @classmethod
    def for_run(cls, run: Run, named: StrPath | None = None) -> Self:
        """The record that the run was scored under, or else its rubric's. One of its judge comes first."""
        heading = heading_of(run)
        if named is not None:
            return cls.find(run.rubric, named)
        usual = find_record(run.rubric, heading.rubric_file or heading.file)
        paths = dict.fromkeys([Path(heading.acceptance.record or usual), usual])
        found = [cls(run.rubric, path, load_record(path)) for path in paths]
        planned = _never_answered(heading)
        return max(found, key=lambda one: (one.is_of(heading.signature, planned=planned), bool(one.record)))

    def is_of(self, signature: Signature, *, planned: bool = False) -> bool:
        """Whether the record was made for this exact judge, whatever the weights, floors and threshold."""
        if self.record is None:
            return False
        return not judgment_changes(self.record.signature.judgment, signature.judgment, planned=planned)

    def standing(self, signature: Signature, *, planned: bool = False) -> Acceptance:
        """What the record says of this judge: its decision, or that it is stale and what has changed."""
        record = self.record
        if record is None:
            return Acceptance()
        calibrated = record.signature
        changes = judgment_changes(calibrated.judgment, signature.judgment, planned=planned)
        # The alignment is the record's to give, and no change of the user's.
        decided = replace(signature.verdict, alignment=calibrated.verdict.alignment)
        changes += verdict_changes(calibrated.verdict, decided)
        changes += record.rule_changes(self.rubric)
        warnings = tuple(caveat.message for caveat in self.caveats(signature, stale=bool(changes)))
        standing = Acceptance(
            "stale" if changes else record.decision, tuple(changes), warnings, str(self.path)
        )
        if record.alignment and _models(calibrated) == _models(signature):
            return replace(standing, correction="fitted" if record.heads else "aligned")
        return standing

    def caveats(self, signature: Signature, *, stale: bool) -> Iterator[Finding]:
        """An acceptance is never shown without the warnings that it was given with."""
        if self.record is None:
            return
        yield from (one for one in self.record.cautions if not stale or one.code == "model_labelled")
        for was, now in zip(self.record.signature.judgment.judges, signature.judgment.judges, strict=False):
            if was.endpoint != now.endpoint and not stale:
                message = (
                    f"{now.model} was calibrated at another endpoint. Check that this is the same model."
                )
                yield Finding("other_endpoint", message, "warning", now.model)

    def check_usable(self, signature: Signature, *, planned: bool, required: bool, trusted: bool) -> None:
        """For code that acts on single verdicts, and so has no exit code through which to hold a decision."""
        acceptance = self.standing(signature, planned=planned)
        status, mend = acceptance.status, "Run `calibrant calibrate`"
        caveats = list(self.caveats(signature, stale=status == "stale"))
        if required and needs_judge(self.rubric):
            if status != "accepted":
                raise NotAcceptedError(acceptance, self.path, Step(f"{mend}."))
            if not trusted and any(caveat.code == "other_endpoint" for caveat in caveats):
                elsewhere = replace(acceptance, status="stale", changes=("another endpoint",))
                raise NotAcceptedError(elsewhere, self.path, Step(f"{mend}, or pass `trust_judge=True`."))
        if acceptance.correction and not self.is_of(signature, planned=planned):
            why = f"The record's scores are {acceptance.correction}, and raw ones cannot stand in for them."
            raise NotAcceptedError(acceptance, self.path, Step(f"{why} {mend}."))
        if status == "rejected" or (status == "stale" and needs_judge(self.rubric)):
            if not trusted:
                raise NotAcceptedError(acceptance, self.path, Step(f"{mend}, or pass `trust_judge=True`."))
            warn(
                "judge_trusted", f"The judge is taken at its word, though {self.path} is {status}.", self.path
            )
        for caveat in caveats:
            give(caveat)

    async def with_heads(self, session: Session, planned: Signature, *, held_out: bool = True) -> Session:
        """The session, with the record's thresholds for a cascade, and its heads for its own exact judge.

        A head on hidden states nearly repeats its labels. With `held_out` it scores those texts as
        it did when their group was left out, so that no estimate or comparison takes its memory for accuracy.
        """
        if self.record is None:
            return session
        session = session.with_thresholds(self.record.signature)
        heads = {name: head for name, head in self.record.heads.items() if head.layer}
        if not heads or not self.is_of(planned, planned=True):
            return session
        (judge,) = session.judges
        # Asking nothing finds the model's version, and loads no weights.
        await judge.hidden_states({}, [], judge.hidden_layers)
        if not self.is_of(replace(planned, judgment=replace(planned.judgment, judges=session.identities()))):
            return session
        if not held_out:
            heads = {name: replace(head, held_out={}) for name, head in heads.items()}
        return replace(session, judges=[FittedJudge(judge, heads)])

    def corrected(self, result: Result, *, just_scored: bool = True) -> Result:
        """A result of the record's own judge. If it is `just_scored`, `with_heads` has done its part."""
        alignment = self.record.alignment if self.record else None
        heads = alignment.heads if alignment else {}
        members = {name: raw(judgment) for name, judgment in result.criteria.items()}
        item = item_of(result) if heads else None
        features = Features(self.rubric, members, partial(texts_of, self.rubric, item))
        judgments = under_alignment(self.rubric, features, alignment)
        for name, judgment in () if just_scored else judgments.items():
            needs_states = name in heads and heads[name].layer and judgment.status != "not_applicable"
            if judgment.from_states or needs_states:
                judgments[name] = _NOT_READ
        return rescored(self.rubric, result, judgments)

    def apply(self, run: Run, *, just_scored: bool = False) -> Run:
        """The run with its present standing and, if the record is its judge's, the present correction."""
        heading = heading_of(run)
        signature, planned = heading.signature, _never_answered(heading)
        acceptance = self.standing(signature, planned=planned)
        if self.record and acceptance.status == "rejected" and self.record.failed_checks():
            acceptance = replace(acceptance, status=self.record.decision_on(profile_of_run(run)))
        if self.record and self.is_of(signature, planned=planned):
            verdict = replace(signature.verdict, alignment=self.record.signature.verdict.alignment)
            signature = replace(signature, verdict=verdict)
        if signature != heading.signature:
            corrected = (self.corrected(result, just_scored=just_scored) for result in run)
            run = run_of(replace(heading, signature=signature), corrected)
        return with_heading(run, acceptance=acceptance, profiles=self.record.profiles if self.record else ())


def _never_answered(heading: Heading) -> bool:
    """As when the app was down. The model's version and method are then unknown, and are no change."""
    has_version = any(judge.versions for judge in heading.signature.judgment.judges)
    was_called = heading.usage.calls or heading.usage.cached
    return not (has_version or (was_called and not heading.signature.user))  # the calls may be the user's


def _models(signature: Signature) -> list[str]:
    return [judge.model for judge in signature.judgment.judges]
