"""What every client judges, and the answer that it must get. Each client's environment imports this."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

MODEL, DECISION_MODEL = "gpt-4o-mini", "jev-latest"
IN_FLIGHT = 64


@dataclass(frozen=True)
class Criterion:
    name: str
    question: str
    anchors: tuple[str, ...]  # of levels 1 to 5

    @property
    def text(self) -> str:
        return "\n".join([self.question, *(f"{n}: {anchor}" for n, anchor in enumerate(self.anchors, 1))])


CRITERIA = (
    Criterion(
        "naturalness",
        "Does the reply sound like something a person would say?",
        (
            "No person would say it.",
            "Most of it is stilted.",
            "Parts of it are stilted.",
            "One phrase is awkward.",
            "All of it sounds like speech.",
        ),
    ),
    Criterion(
        "coherence",
        "Does the reply follow from the conversation?",
        (
            "It has no link to what was said.",
            "It shares only a topic.",
            "It follows an earlier turn.",
            "It follows the last turn, with a jump.",
            "It follows the last turn directly.",
        ),
    ),
    Criterion(
        "engagingness",
        "Does the reply give the other person something to take up?",
        (
            "It ends the conversation.",
            "It is a stock phrase.",
            "It adds one plain remark.",
            "It adds a fact or a question.",
            "It adds a fact and invites an answer.",
        ),
    ),
    Criterion(
        "groundedness",
        "Does the reply use the given fact correctly?",
        (
            "It contradicts the fact.",
            "It ignores the fact.",
            "It only hints at the fact.",
            "It uses the fact, with a slip.",
            "It uses the fact exactly.",
        ),
    ),
)


def right_level(number: int, criterion: str) -> int:
    """What the server answers, so that a score filed under the wrong item or criterion is noticed."""
    return zlib.crc32(f"{criterion} {number}".encode()) % 5 + 1


def write_items(source: Path, count: int, path: Path) -> None:
    """Topical-Chat, repeated as needed. Each reply ends in its number, so no two requests are the same."""
    rows = [json.loads(line) for line in source.read_text(encoding="utf-8").splitlines()]
    with path.open("w", encoding="utf-8") as file:
        for number, row in zip(range(count), cycle(rows), strict=False):
            texts = {
                "input": row["input"],
                "context": row["context"],
                "output": f"{row['output']} [#{number}]",
            }
            print(json.dumps({"id": str(number), **texts}), file=file)


def read_items(path: str) -> Iterator[dict[str, str]]:
    with Path(path).open(encoding="utf-8") as file:
        yield from map(json.loads, file)


def conversation(item: dict[str, str]) -> str:
    """For clients that have no field for the fact."""
    return f"{item['input']}\n\nFact: {item['context']}"


def plain_request(item: dict[str, str], criterion: Criterion) -> dict[str, object]:
    """The request of someone who uses no framework."""
    prompt = (
        f"{conversation(item)}\n\nReply: {item['output']}\n\n{criterion.text}\n\n"
        'Answer in JSON, with "reason" and "score".'
    )
    schema = {
        "type": "object",
        "properties": {"reason": {"type": "string"}, "score": {"type": "integer", "enum": [1, 2, 3, 4, 5]}},
        "required": ["reason", "score"],
        "additionalProperties": False,
    }
    form = {"type": "json_schema", "json_schema": {"name": "judgment", "strict": True, "schema": schema}}
    return {"messages": [{"role": "user", "content": prompt}], "temperature": 0, "response_format": form}


def write_levels(levels: dict[str, dict[str, float]]) -> None:
    """In the shape of Calibrant's results, so that one check reads every client's."""
    with Path("results.jsonl").open("w", encoding="utf-8") as file:
        for item, by_criterion in levels.items():
            criteria = {name: {"score": level} for name, level in by_criterion.items()}
            print(json.dumps({"id": item, "criteria": criteria}), file=file)


def rubric() -> dict[str, object]:
    criteria = [
        {"name": c.name, "question": c.question, "levels": dict(enumerate(c.anchors, 1))} for c in CRITERIA
    ]
    return {"name": "topical-chat", "criteria": criteria}
