"""A scorer as a reward function for training, called as TRL calls one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant._answer import collecting, warn
from calibrant._data.cells import is_blank, without
from calibrant._data.reading import Reading
from calibrant._results.judgment import Result, item_of
from calibrant._results.verdicts import breaks_floor, mark
from calibrant._rubric.schema import Rubric

_TRAINERS_LISTS = ("completion_ids", "environments")
_OTHER_REPLIES = ("messages", "conversations", "steps", "tool_calls", "tool_log")  # than the completion


@dataclass(eq=False)
class Reward:
    """A class, since a closure cannot be pickled."""

    rubric: Rubric
    reading: Reading
    as_messages: bool  # whether a prompt is the item's `messages`, and not its `input`
    judge: Callable[[list[dict[str, Any]], Reading], list[Result]]

    def __post_init__(self) -> None:
        self.__name__ = self.rubric.name  # a trainer logs the rewards under it

    @collecting()  # so that a batch gives each warning once
    def __call__(self, prompts: Sequence[Any], completions: Sequence[Any], **rest: Any) -> list[float | None]:
        mapped = without(self.reading.map or {}, "input", "messages")
        mapped |= {"messages" if self.as_messages else "input": "prompt", "output": "completion"}
        if any(rest.get("images") or rest.get("image") or ()):  # TRL has put them in the prompts too
            prompts = [one if isinstance(one, str) else list(map(_text_only, one)) for one in prompts]
        pairs = zip(prompts, completions, strict=True)
        rows = [{"prompt": self._prompt(prompt), "completion": _output(text)} for prompt, text in pairs]
        for name, values in rest.items():
            is_column = isinstance(values, list | tuple) and len(values) == len(rows)
            if is_column and (name not in _TRAINERS_LISTS + _OTHER_REPLIES or name in mapped.values()):
                rows = [{name: value, **row} for value, row in zip(values, rows, strict=True)]
        spoken = [row for row in rows if row["completion"]]
        results = iter(self.judge(spoken, replace(self.reading, map=mapped)))
        return [_reward(self.rubric, next(results)) if row["completion"] else 0.0 for row in rows]

    def _prompt(self, prompt: Any) -> Any:
        if self.as_messages:
            return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return _bare(prompt, "user")


def _text_only(message: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(parts := message["content"], list):
        return message
    return {**message, "content": "\n".join(part["text"] for part in parts if part["type"] == "text")}


def _bare(messages: Any, role: str) -> Any:
    """One plain message is its content, as it would be in the items that the judge was calibrated on."""
    match messages:
        case [{"role": speaker, "content": content, **rest}] if speaker == role and not any(rest.values()):
            return content
    return messages


def _output(completion: Any) -> Any:
    """Text is marked as such. One that spelt a provider's response could hide part of itself in that."""
    content = _bare(completion, "assistant")
    if is_blank(content):
        return None
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _reward(rubric: Rubric, result: Result) -> float | None:
    """A broken floor is 0 whatever else is unknown, and so is a completion that holds no reply."""
    item = item_of(result)
    if "output" in item.problems or (item.fields and is_blank(item.get("output"))):
        return 0.0
    errors = []
    for criterion in rubric.criteria:
        judgment = result.criteria[criterion.name]
        abstained = mark(criterion, judgment).status == "not_applicable"
        if breaks_floor(criterion, judgment) or (abstained and criterion.on_na == "fail"):
            return 0.0
        if judgment.error and criterion.moves_verdict:
            errors.append(judgment.error)
    if errors:
        warn("no_reward", f"{rubric.name}: a completion has no reward: {errors[0]}.")
        return None
    has_only_floors = not any(criterion.weight for criterion in rubric.criteria)
    return 1.0 if result and has_only_floors else result.overall
