"""How an option is named in a message, and how a command is written for the user to run next.

Keywords are named like the flags, so the library holds options as keywords and spells them here.
"""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

# For each command that can be a next step: its arguments, and the flags that it must have.
_ARGUMENTS = {
    **dict.fromkeys(("check", "score", "sample", "label", "calibrate"), ("rubric", "data")),
    **dict.fromkeys(("estimate", "improve", "pairwise", "probe"), ("rubric", "data")),
    **dict.fromkeys(("gate", "rank", "trend", "report", "explain"), ("results",)),
    "compare": ("base", "new"),
    "draft": ("rubric",),
}
_REQUIRED = {
    **dict.fromkeys(("score", "pairwise", "probe"), ("rubric", "data")),
    **dict.fromkeys(("sample", "estimate"), ("rubric", "scores", "labels")),
    **dict.fromkeys(("check", "calibrate"), ("rubric",)),
    **dict.fromkeys(("gate", "rank", "trend"), ("results",)),
    "improve": ("rubric", "data", "labels", "out"),
}

# The options that a command takes over from another one, because they mean the same in both.
_READING = ("map", "sheet", "format", "unwrap", "image_root")
_JUDGE = (
    "judge",
    "api_base",
    "method",
    "samples",
    "calls",
    "param",
    "concurrency",
    "rpm",
    "max_cost",
    "escalate_to",
)
_JUDGING = (*_JUDGE, "cache")
_TARGET = ("target", "target_concurrency", "target_timeout", "user", "turns")
_MINIMUMS = ("min_pass_rate", "min_mean", "by", "every_slice", "rule", "allow_partial")
_TRUST = ("record", "require_accepted", "trust_judge")
_TAKEN_OVER = {
    "check": (*_READING, *_JUDGE, "allow_code"),
    "score": (*_READING, *_JUDGING, *_TARGET, *_MINIMUMS, *_TRUST, "allow_code", "sample", "seed", "batch"),
    "sample": (*_READING, "scores", "labels"),
    "label": (*_READING, "labels"),
    "calibrate": (*_READING, *_JUDGING, "scores", "labels", "record", "allow_code"),
    "estimate": (*_READING, "scores", "labels"),
    "improve": (*_READING, *_JUDGING, "labels"),
    "pairwise": (*_READING, *_JUDGING),
    "probe": (*_READING, *_JUDGING, "allow_code"),
    "gate": (*_MINIMUMS, *_TRUST),
    "compare": ("labels",),
}

_naming_flags = False


@contextmanager
def naming_flags() -> Iterator[None]:
    """For the command line. It holds in every thread, since the command has the process to itself."""
    global _naming_flags
    _naming_flags = True
    try:
        yield
    finally:
        _naming_flags = False


def option(name: str, value: object = None) -> str:
    """An option as its reader would type it: `--map output=text` or `map={'output': 'text'}`."""
    if _naming_flags:
        return _flag(name) if value is None else shlex.join(_flag_words(name, value))
    if value is None:
        return f"`{name}`"
    return f"`{name}={os.fspath(value) if isinstance(value, os.PathLike) else value!r}`"


@dataclass(frozen=True)
class Command:
    """A command and its options, by their keywords. Capitals stand for what the user must choose.

    A value is a text, number or path, a list of them for a repeated flag, a mapping for KEY=VALUE, or True
    for a switch. None and False leave an option out. Data in memory is written as the option's name.
    """

    name: str
    options: Mapping[str, object] = field(default_factory=dict)

    def after(self, earlier: "Command") -> "Command":
        """With the options of an earlier command that still apply, unless this one sets them."""
        if earlier.name == self.name:
            kept = dict(earlier.options)
        else:
            shared = _shared_options(earlier, self.name)
            kept = {name: value for name, value in earlier.options.items() if name in shared}
        if self.name == "calibrate" and self.options.get("scores", kept.get("scores")):
            # The scores name their judge.
            kept = {name: value for name, value in kept.items() if name not in _JUDGE}
        return Command(self.name, kept | dict(self.options))

    def __str__(self) -> str:
        options = dict(self.options)
        for name in _REQUIRED.get(self.name, ()):
            if options.get(name) is None:
                options[name] = name.upper()
        words = ["calibrant", self.name]
        for name in _ARGUMENTS.get(self.name, ()):
            words += _values(name, options.pop(name, None))
        for name, value in options.items():
            words += _flag_words(name, value)
        return shlex.join(words)


def _shared_options(earlier: Command, later: str) -> set[str]:
    shared = {*_ARGUMENTS.get(later, ()), *_TAKEN_OVER.get(later, ())}
    if earlier.name == "score":
        shared.discard("scores")  # there it is a table to turn into a run, and elsewhere the run
    if {earlier.name, later} == {"score", "gate"} and earlier.options.get("labels") is not None:
        shared |= {"labels", "map", "sheet"}  # only a gate's labels are known to be of this run
    return shared


def _flag(name: str) -> str:
    if name == "rule":
        return "--gate"
    return "--" + name.rstrip("_").replace("_", "-")


def _flag_words(name: str, value: object) -> list[str]:
    if name in ("unwrap", "cache") and isinstance(value, bool):  # these two are on unless they are turned off
        return [] if value else [f"--no-{name}"]
    if isinstance(value, bool):
        return [_flag(name)] if value else []
    if isinstance(value, Mapping):
        value = [f"{key}={entry}" for key, entry in value.items()]
    return [word for entry in _values(name, value) for word in (_flag(name), entry)]


def _values(name: str, value: object) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str | int | float | os.PathLike):
        return [f"{value:.15g}" if isinstance(value, float) else str(value)]
    if isinstance(value, list | tuple) and not any(isinstance(entry, Mapping) for entry in value):
        return [word for entry in value for word in _values(name, entry)]
    return [name.upper()]
