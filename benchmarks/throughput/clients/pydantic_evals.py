import sys

from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge

from benchmarks.throughput.workload import CRITERIA, IN_FLIGHT, MODEL, conversation, read_items, write_levels


async def recorded_reply(inputs):
    return next(replies)


path, url = sys.argv[1:]
items = list(read_items(path))
model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url))
judges = [
    LLMJudge(
        rubric=criterion.text,
        model=model,
        include_input=True,
        score={"evaluation_name": criterion.name, "include_reason": True},
        assertion=False,
    )
    for criterion in CRITERIA
]
cases = [Case(name=item["id"], inputs=conversation(item)) for item in items]
# The task is given only the input, which several items share. Cases start in order, and the check of the
# results would show it if they did not.
replies = (item["output"] for item in items)
# The limit counts items, and an item's criteria are judged at once.
report = Dataset(name="topical-chat", cases=cases, evaluators=judges).evaluate_sync(
    recorded_reply, max_concurrency=IN_FLIGHT // len(CRITERIA), progress=False
)
write_levels({case.name: {n: 1 + 4 * s.value for n, s in case.scores.items()} for case in report.cases})
