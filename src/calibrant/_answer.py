"""What a command has found, and its answer: the decision, the findings behind it and one next step.

The terminal, JSON, HTML, Markdown and JUnit each render an `Answer`, and decide nothing themselves.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from calibrant._commands import Command

LOGGER = logging.getLogger("calibrant")

# What a finding does to the decision, the gravest first. A failure exits 1, and a hold exits 3. A note
# explains the decision, and a warning is about the input or the run. Neither of those changes it.
Effect = Literal["fail", "hold", "note", "warning"]
_GRAVITY = {"fail": 0, "hold": 1, "note": 2, "warning": 3}

# A command's words for its decision: with a failure, with a hold, and with neither.
RELEASE = ("fail", "inconclusive", "pass")
ACCEPTANCE = ("rejected", "inconclusive", "accepted")
WORK = ("fail", "inconclusive", "done")

_MOST_WARNINGS = 1000


@dataclass(frozen=True)
class Step:
    """Something for the user to do: a sentence, and the command that does it, if there is one."""

    text: str
    command: Command | str | None = None  # a line to paste, once it is part of an answer

    def after(self, earlier: Command | None) -> "Step":
        if not isinstance(self.command, Command):
            return self
        return Step(self.text, str(self.command.after(earlier) if earlier else self.command))

    def __str__(self) -> str:
        return str(self.command or self.text)


def step(text: str, command: str, /, **options: object) -> Step:
    """A step that runs a command. Give only what differs from the command that found the need for it."""
    return Step(text, Command(command, options))


@dataclass(frozen=True)
class Finding:
    """One thing that a command found. Programs read `code`, `subject` and `values`; people read `message`."""

    code: str
    message: str
    effect: Effect = "note"
    subject: str | None = None  # the criterion, file, slice or judge that it is about
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)
    remedy: Step | None = field(default=None, hash=False)

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "values": dict(self.values), "remedy": self.remedy and str(self.remedy)}


@dataclass(frozen=True)
class Answer:
    """It is true only when no finding fails or holds the decision."""

    headline: str = ""
    findings: tuple[Finding, ...] = ()
    next: Step | None = None
    words: tuple[str, str, str] = field(default=WORK, repr=False)

    @classmethod
    def of(
        cls,
        findings: Iterable[Finding] = (),
        *,
        headline: str | Mapping[str, str] = "",
        words: tuple[str, str, str] = WORK,
        asked: Command | None = None,
        then: Step | None = None,
    ) -> "Answer":
        """The answer that follows from these findings, and from the warnings that were given on the way.

        Args:
            findings: Those of one effect come in the order in which to mend them.
            headline: One sentence, or one for each decision.
            asked: The command that was run. Steps take over its options.
            then: The next step, unless a failure or a hold has a remedy.
        """
        findings = list(findings)
        for finding in findings:
            if finding.effect == "warning":
                give(finding)
        warnings = _warnings.get() or Warnings()
        distinct = {(one.code, one.message): one for one in (*findings, *warnings.given)}.values()
        ordered = tuple(
            replace(one, remedy=one.remedy and one.remedy.after(asked))
            for one in sorted(distinct, key=lambda one: _GRAVITY[one.effect])
        )
        answer = cls(findings=ordered, words=words)
        remedies = (one.remedy for one in answer.obstacles if one.remedy)
        return replace(
            answer,
            headline=headline if isinstance(headline, str) else headline[answer.decision],
            next=next(remedies, then and then.after(asked)),
        )

    @property
    def obstacles(self) -> tuple[Finding, ...]:
        """The findings that fail or hold the decision."""
        return tuple(one for one in self.findings if one.effect in ("fail", "hold"))

    @property
    def warnings(self) -> tuple[str, ...]:
        """The messages of the findings that only warn."""
        return tuple(one.message for one in self.findings if one.effect == "warning")

    @property
    def exit_code(self) -> int:
        effects = {one.effect for one in self.findings}
        if "fail" in effects:
            return 1
        return 3 if "hold" in effects else 0

    @property
    def decision(self) -> str:
        failed, held, passed = self.words
        return {1: failed, 3: held, 0: passed}[self.exit_code]

    def __bool__(self) -> bool:
        return not self.obstacles

    def to_dict(self) -> dict[str, Any]:
        """The two keys that every command's JSON has."""
        return {"findings": [one.to_dict() for one in self.findings], "next": self.next and str(self.next)}


class Warnings:
    """The warnings of one piece of work. Each is logged once, unless the work is `quiet`."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._given: dict[str, Finding] = {}

    @property
    def given(self) -> list[Finding]:
        return list(self._given.values())

    def add(self, finding: Finding) -> None:
        if finding.message in self._given:
            return
        if len(self._given) >= _MOST_WARNINGS:  # a `Scorer` may run for months
            self._given.clear()
        self._given[finding.message] = finding
        if not self._quiet:
            LOGGER.warning("%s", finding.message)


_warnings: ContextVar[Warnings | None] = ContextVar("warnings", default=None)


@contextmanager
def collecting(warnings: Warnings | None = None) -> Iterator[Warnings]:
    """Keep the warnings of a block, and of the jobs that it starts, for its answer.

    By default, a block inside another shares its warnings. It also decorates a function that is not async.
    """
    warnings = warnings or _warnings.get() or Warnings()
    token = _warnings.set(warnings)
    try:
        yield warnings
    finally:
        _warnings.reset(token)


def warn(code: str, message: str, subject: object = None, **values: Any) -> None:
    """Log a warning now, and keep it for the answer. A doubt that could change a decision is a hold."""
    give(Finding(code, message, "warning", None if subject is None else str(subject), values))


def give(warning: Finding) -> None:
    (_warnings.get() or Warnings()).add(warning)
