"""A real model plays ten scenarios against a toy booking app, and against one that forgets the first turn.

python -m benchmarks.simulated_users MODEL [--api-base URL] [--judged] [--out FOLDER]

Code checks the conversations. With --judged, the same model judges them too.
"""

import argparse
import re
from collections import Counter
from pathlib import Path
from typing import Any

from calibrant import Judge, compare, score

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SIZES = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8}
GUESTS = (
    ("a retired teacher", "Monday", 2),
    ("a student in a hurry", "Tuesday", 5),
    ("a very polite tourist", "Wednesday", 3),
    ("a manager who plans a team lunch", "Thursday", 8),
    ("a parent who plans a birthday", "Friday", 6),
    ("a nurse", "Saturday", 4),
    ("a chatty grandfather", "Sunday", 7),
    ("a curt lawyer", "Friday", 2),
    ("a nervous first-time visitor", "Tuesday", 3),
    ("a football coach", "Saturday", 8),
)
ITEMS = [
    {
        "id": f"s{number}",
        "scenario": f"You are {who}. Ask a restaurant for a table on {day}. Only if you are asked how many "
        f"you are, say {size} people. You are done once the table is booked.",
        "reference": f"Booked: {day}, {size} people",
    }
    for number, (who, day, size) in enumerate(GUESTS, 1)
]
WHICH_DAY = "Which day would you like?"


def reply_to(said: list[str]) -> str:
    text = " ".join(said).lower()
    day = next((day for day in DAYS if day.lower() in text), None)
    size = re.search(rf"\b([2-8]|{'|'.join(SIZES)})\b(?! ?[ap]m|:)", text)
    if day is None:
        return WHICH_DAY
    if size is None:
        return "For how many people?"
    return f"Booked: {day}, {SIZES.get(size[1], size[1])} people."


def said_in(item: dict[str, Any]) -> list[str]:
    return [message["content"] for message in item["messages"] if message["role"] == "user"]


def remembering(item: dict[str, Any]) -> str:
    return reply_to(said_in(item))


def forgetful(item: dict[str, Any]) -> str:
    return reply_to(said_in(item)[1:] or said_in(item))


def asks_once(messages: list[Any]) -> bool:
    """The app never asks for the day after it was told."""
    told = False
    for message in messages:
        if told and message.text == WHICH_DAY:
            return False
        told |= message.role == "user" and any(day in message.text.title() for day in DAYS)
    return True


CHECKS = [
    {"name": "booked", "metric": "contains", "floor": 1},
    {"name": "asks_once", "python": asks_once, "floor": 1},
]
JUDGED = {
    "name": "memory",
    "uses": ["messages"],
    "question": "Does the assistant remember what the user has said?",
    "levels": {0: "It asks for something that the user had already said.", 1: "It asks only for new facts."},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--api-base")
    parser.add_argument("--judged", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("build/simulated-users"))
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    rubric = {"name": "booking", "criteria": [*CHECKS, JUDGED] if given.judged else CHECKS}
    judge = Judge(given.model, api_base=given.api_base, concurrency=1, params={"timeout": 600})
    options = {"judge": judge, "user": given.model, "turns": 4, "cache": given.out / "cache.sqlite"}
    runs = []
    for app in (remembering, forgetful):
        out = given.out / f"{app.__name__}.jsonl"
        runs.append(run := score(rubric, ITEMS, target=app, target_concurrency=1, out=out, **options))
        summary = run.to_dict()
        means = {name: figures["mean"]["value"] for name, figures in summary["criteria"].items()}
        endings = Counter(result.item["conversation_end"] for result in run)
        print(app.__name__, run.answer.headline, means, dict(endings), f"{summary['calls']} calls")
    print(compare(*runs, trust_judge=True))


if __name__ == "__main__":
    main()
