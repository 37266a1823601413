"""`local` beside the same model in float32 through transformers, with one masked pass a conversation.

    python benchmarks/embedded_granite.py ITEMS [--groups c16 c17] [--model ID]

ITEMS is Topical-Chat's items.jsonl, as `calibrant data topical-chat` writes it. Every criterion of the
baseline is shown the same cut text: the fact's first 500 characters, the last two turns and the reply.
Calibrant is timed on that text, and on the built-in rubric, which shows whole fields in three sets of `uses`.
"Fitted" is the pass that a head on the middle layer needs. Loading is in the memory but in no time.
"""

import argparse
import asyncio
import json
import resource
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers
from scipy.stats import spearmanr

from calibrant import Judge, Rubric, score
from calibrant._data.fields import restore_item
from calibrant._judge.embedded import Chats, answers_to
from calibrant._models.local.source import GRANITE
from calibrant._rubric.views import view_of
from calibrant._scoring.kinds import by_view, question_of
from calibrant._scoring.session import open_session

WARM_UP = [{"id": "warm", "input": "Hello.", "context": "None.", "output": "Hi."}]


class Timing(NamedTuple):
    wall: float
    cpu: float
    tokens: int
    scores: list[float]


def timed(work, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    tokens, scores = work(*arguments)
    return Timing(time.perf_counter() - wall, time.process_time() - cpu, tokens, scores)


def unfitted(judge, rubric, rows):
    run = score(rubric, rows, judge=judge, cache=False)
    scores = []
    for result in run:
        scores += [judgment.score for judgment in result.criteria.values()]
    return run.to_dict()["input_tokens"], scores


def fitted(judge, rubric, rows):
    questions = {criterion.name: question_of(criterion) for criterion in rubric.criteria}

    async def read():
        async with open_session(rubric, [judge], {"cache": False}) as session:
            (backend,) = session.judges
            jobs = []
            for row in rows:
                views, _ = by_view(item_of(row), rubric.criteria, questions)
                jobs += [backend.hidden_states(view, asked, ["middle"]) for view, asked in views]
            await asyncio.gather(*jobs)
            return backend.usage().input_tokens, []

    return asyncio.run(read())


class Baseline:
    """It reads the very prompts that Calibrant does on the cut text, so their scores can be compared."""

    def __init__(self, name):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def read(self, rubric, rows):
        chats = Chats(rubric)
        conversations = {}
        for row in rows:
            for criterion in rubric.criteria:
                question = question_of(criterion)
                posed = chats.rating(view_of(item_of(row), criterion), question), list(answers_to(question))
                conversations.setdefault(row.get("group"), []).append(posed)
        tokens, scores = 0, []
        for posed in conversations.values():
            count, logits = self._pass([self._tokens(ask) for ask, _ in posed])
            tokens += count
            for (ask, levels), row in zip(posed, logits, strict=True):
                chances = row[self.tokenizer.convert_tokens_to_ids(list(ask.answers))].softmax(0)
                scores.append(float(np.dot(chances.numpy(), levels)))
        return tokens, scores

    def _tokens(self, ask):
        turns = [{"role": "system", "content": ask.system}, {"role": "user", "content": "".join(ask.parts)}]
        chat = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        return self.tokenizer(chat + ask.opening, add_special_tokens=False)["input_ids"]

    @torch.inference_mode()
    def _pass(self, prompts):
        """The prompts as a tree of tokens, through the attention mask and the position ids."""
        places, tokens, lineages, ends = {}, [], [], []
        for prompt in prompts:
            lineage = ()
            for token in prompt:
                if (lineage, token) not in places:
                    places[lineage, token] = len(tokens)
                    lineages.append((*lineage, len(tokens)))
                    tokens.append(token)
                lineage = lineages[places[lineage, token]]
            ends.append(lineage[-1])
        mask = torch.full((len(tokens), len(tokens)), -torch.inf)
        for place, lineage in enumerate(lineages):
            mask[place, list(lineage)] = 0
        output = self.model(
            input_ids=torch.tensor([tokens]),
            attention_mask=mask[None, None],
            position_ids=torch.tensor([[len(lineage) - 1 for lineage in lineages]]),
            logits_to_keep=torch.tensor(ends),
            use_cache=False,
        )
        return len(tokens), output.logits[0]


def item_of(row):
    return restore_item(row["id"], row, {}, None)


def cut(row):
    return row | {"context": row["context"][:500], "input": "\n".join(row["input"].splitlines()[-2:])}


def without_uses(rubric):
    criteria = []
    for criterion in rubric.criteria:
        criteria.append({"name": criterion.name, "question": criterion.question, "levels": criterion.levels})
    return Rubric.load({"name": rubric.name, "criteria": criteria})


def peak_gigabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("items", type=Path)
    parser.add_argument("--groups", nargs="+", default=["c16", "c17"])
    parser.add_argument("--model", default=GRANITE)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    rows = [json.loads(line) for line in options.items.read_text(encoding="utf-8").splitlines()]
    rows = [row for row in rows if row["group"] in options.groups]
    built_in = Rubric.load("topical-chat")
    same_text = (without_uses(built_in), [cut(row) for row in rows])
    judge = Judge(f"local/{options.model}")

    timings = {}
    for name, (rubric, items) in {"cut text": same_text, "built-in rubric": (built_in, rows)}.items():
        unfitted(judge, rubric, WARM_UP)
        # The shallow pass goes first: a full one would leave it the conversations already read.
        timings[f"{name}, fitted"] = timed(fitted, judge, rubric, items)
        timings[f"{name}, unfitted"] = timed(unfitted, judge, rubric, items)
    peak = peak_gigabytes()
    baseline = Baseline(options.model)
    plain = timings["baseline"] = timed(baseline.read, *same_text)

    print(f"{options.model}, {len(rows)} items, {torch.get_num_threads()} threads")
    print(f"Calibrant's peak memory: {peak:.1f} GB")
    for name, timing in timings.items():
        print(
            f"{name}: {timing.tokens / len(rows):.0f} tokens an item; "
            f"{timing.cpu:.1f} s of CPU ({plain.cpu / timing.cpu:.2f} times as fast), "
            f"{timing.wall:.1f} s of wall time ({plain.wall / timing.wall:.2f} times)"
        )
    ours = timings["cut text, unfitted"].scores
    gaps = np.abs(np.subtract(ours, plain.scores))
    print(f"Scores differ from the baseline's by {gaps.mean():.3f} on average and {gaps.max():.3f} at most.")
    for place, criterion in enumerate(built_in.criteria):
        its = slice(place, None, len(built_in.criteria))
        print(f"{criterion.name}: Spearman {spearmanr(ours[its], plain.scores[its]).statistic:.3f}")


if __name__ == "__main__":
    main()
