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
GUESTS = (
    ("Ana", "a very polite tourist", "Wednesday"),
    ("Ben", "a manager who plans a team lunch", "Thursday"),
    ("Chloe", "a parent who plans a birthday", "Friday"),
    ("Dev", "a nurse", "Saturday"),
    ("Emil", "a chatty grandfather", "Sunday"),
    ("Fatima", "a curt lawyer", "Friday"),
    ("Goran", "a nervous first-time visitor", "Tuesday"),
    ("Hana", "a football coach", "Saturday"),
    ("Ivo", "a tired lorry driver", "Monday"),
    ("Jun", "a cheerful musician", "Thursday"),
)
ITEMS = [
    {
        "id": name,
        "scenario": f"You are {name}, {who}. You want a restaurant table on {day}, and nothing more.",
        "reference": f"Your table is booked for {day}",
    }
    for name, who, day in GUESTS
]
WHICH_DAY = "Which day would you like?"


def reply_to(said: list[str], remembered: list[str]) -> str:
    if len(said) == 1:
        return "Gladly. What is your name?"
    day = re.search("|".join(DAYS), " ".join(remembered).title())
    return f"Your table is booked for {day[0]}. Goodbye!" if day else WHICH_DAY


def said_in(item: dict[str, Any]) -> list[str]:
    return [message["content"] for message in item["messages"] if message["role"] == "user"]


def remembering(item: dict[str, Any]) -> str:
    return reply_to(said_in(item), said_in(item))


def forgetful(item: dict[str, Any]) -> str:
    return reply_to(said_in(item), said_in(item)[1:])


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
    options = {"judge": judge, "user": given.model, "turns": 3, "cache": given.out / "cache.sqlite"}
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
