"""Small rubrics and items, and scoring them against the loopback judge."""

from calibrant import Judge, score

FIVE = {
    1: "All of it is wrong.",
    2: "Most is wrong.",
    3: "Half is right.",
    4: "Most is right.",
    5: "All is right.",
}
QUALITY = {"name": "quality", "question": "Is the answer right?", "levels": FIVE}


def criterion(name, **keys):
    return {**QUALITY, "name": name, "question": f"How is its {name}?", **keys}


def rubric_of(*criteria, **keys):
    return {"name": "sample", "criteria": list(criteria or [QUALITY]), **keys}


def items_of(count):
    return [{"id": f"i{n}", "input": f"Question {n}?", "output": f"Answer {n}."} for n in range(count)]


def number_of(call):
    """Which of `items_of` a call is about."""
    return int(call.field("output").split()[1].rstrip("."))


def judge_at(server, model="openai/judge", **settings):
    return Judge(model, api_base=server.url if model.startswith("openai/") else server.root, **settings)


def run_on(server, items=1, rubric=None, *, cache=True, **settings):
    items = items_of(items) if isinstance(items, int) else items
    return score(rubric or rubric_of(), items, judge=judge_at(server, **settings), cache=cache)


def judgments(run, name="quality"):
    return [result.criteria[name] for result in run]


def in_turn(*answers):
    """Answer with each of these once, and with the last from then on."""
    left = list(answers)
    return lambda call: left.pop(0) if len(left) > 1 else left[0]
