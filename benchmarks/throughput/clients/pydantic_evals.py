import sys
from functools import reduce
from operator import or_
from typing import Annotated, Literal

from pydantic import Field, create_model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.system_one import SystemOneModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.system_one import SystemOneProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge, StructuredJudge

from benchmarks.throughput.workload import (
    CRITERIA,
    DECISION_MODEL,
    IN_FLIGHT,
    MODEL,
    conversation,
    read_items,
    write_levels,
)


async def recorded_reply(inputs):
    return next(replies)


def chat_judges():
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url))
    return [
        LLMJudge(
            rubric=criterion.text,
            model=model,
            include_input=True,
            score={"evaluation_name": criterion.name, "include_reason": True},
            assertion=False,
        )
        for criterion in CRITERIA
    ]


def decision_judge():
    """Whole numbers from 0, each with a description, are asked as levels."""
    fields = {}
    for criterion in CRITERIA:
        levels = [Annotated[Literal[n], Field(description=text)] for n, text in enumerate(criterion.anchors)]
        fields[criterion.name] = (reduce(or_, levels), Field(description=criterion.question))
    model = SystemOneModel(DECISION_MODEL, provider=SystemOneProvider(base_url=url, api_key="loopback"))
    return StructuredJudge(create_model("Reply", **fields), model=model, include_input=True)


path, url, route = sys.argv[1:]
items = list(read_items(path))
judges, stretch = ([decision_judge()], 1) if route == "decisions" else (chat_judges(), 4)
cases = [Case(name=item["id"], inputs=conversation(item)) for item in items]
# The task is given only the input, which several items share. Cases start in order, and the check of the
# results would show it if they did not.
replies = (item["output"] for item in items)
# The limit counts items, and an item's criteria are judged at once.
report = Dataset(name="topical-chat", cases=cases, evaluators=judges).evaluate_sync(
    recorded_reply, max_concurrency=IN_FLIGHT // len(judges), progress=False
)
write_levels({case.name: {n: 1 + stretch * s.value for n, s in case.scores.items()} for case in report.cases})
