import sys

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, DisplayConfig
from deepeval.metrics import GEval
from deepeval.metrics.g_eval import Rubric
from deepeval.models import OpenAIModel
from deepeval.test_case import LLMTestCase, SingleTurnParams

from benchmarks.throughput.workload import CRITERIA, IN_FLIGHT, MODEL, read_items, write_levels

path, url = sys.argv[1:]
model = OpenAIModel(model=MODEL, base_url=url)
metrics = [
    GEval(
        name=criterion.name,
        evaluation_params=[SingleTurnParams.INPUT, SingleTurnParams.CONTEXT, SingleTurnParams.ACTUAL_OUTPUT],
        evaluation_steps=[criterion.question],
        rubric=[Rubric(score_range=(n, n), expected_outcome=a) for n, a in enumerate(criterion.anchors, 1)],
        model=model,
    )
    for criterion in CRITERIA
]
cases = [
    LLMTestCase(name=item["id"], input=item["input"], context=[item["context"]], actual_output=item["output"])
    for item in read_items(path)
]
run = evaluate(
    cases,
    metrics,
    # The limit counts items, and an item's criteria are judged at once.
    async_config=AsyncConfig(max_concurrent=IN_FLIGHT // len(CRITERIA)),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
)
write_levels(
    {
        result.name: {metric.name.split()[0]: 1 + 4 * metric.score for metric in result.metrics_data}
        for result in run.test_results
    }
)
