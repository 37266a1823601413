import asyncio
import sys

from autorubric import (
    Criterion,
    CriterionOption,
    DataItem,
    DecisionModelConfig,
    LLMConfig,
    Rubric,
    RubricDataset,
    evaluate,
)
from autorubric.graders import CriterionGrader

from benchmarks.throughput.workload import (
    CRITERIA,
    DECISION_MODEL,
    IN_FLIGHT,
    MODEL,
    conversation,
    read_items,
    write_levels,
)

path, url, calls = sys.argv[1:]
criteria = [
    Criterion(
        name=criterion.name,
        requirement=criterion.question,
        options=[CriterionOption(label=anchor, value=n / 4) for n, anchor in enumerate(criterion.anchors)],
    )
    for criterion in CRITERIA
]
items = [DataItem(item["output"], item["id"], prompt=conversation(item)) for item in read_items(path)]
if calls == "decisions":
    root = url.removesuffix("/v1")
    judge = DecisionModelConfig(
        DECISION_MODEL, api_base=root, max_parallel_requests=IN_FLIGHT, ordinal_framing="score"
    )
    options = {}
else:
    judge = LLMConfig(model=f"openai/{MODEL}", api_base=url, max_parallel_requests=IN_FLIGHT)
    options = {"llm_calls": calls}
grader = CriterionGrader(judge_model_config=judge, shuffle_options=False, auto_na_option=False, **options)
dataset = RubricDataset(rubric=Rubric(criteria), items=items)
run = asyncio.run(evaluate(dataset, grader, resume=False, show_progress=False))
write_levels(
    {
        result.item.description: {
            part.criterion.name: 1 + 4 * part.final_multi_choice_verdict.value
            for part in result.report.report
        }
        for result in run.item_results
    }
)
