"""The embedded judge beside a plain transformers loop over the same prompts, one at a time in float32.

    python benchmarks/embedded_speed.py [--model ID] [--items N] [--dtype auto float32]

The work is the example's items under the support-reply rubric. Calibrant is timed as a whole `score` with no
cache, and the loop on its passes alone. Each is warmed first, so loading is in neither figure.
"""

import argparse
import json
import time
from pathlib import Path

import torch
import transformers

from calibrant import Judge, Rubric, score
from calibrant._data.items import restore_item
from calibrant._judge.embedded.prompts import rating
from calibrant._models.local.source import DEFAULT_MODEL
from calibrant._rubric.views import view_of
from calibrant._scoring.kinds.levels import question_of

ITEMS = Path(__file__).parents[1] / "calibration" / "example" / "items.jsonl"


class PlainLoop:
    def __init__(self, name):
        self.causal = not transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
        kind = transformers.AutoModelForCausalLM if self.causal else transformers.AutoModelForSeq2SeqLM
        self.model = kind.from_pretrained(name, dtype=torch.float32)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.vocabulary = self.tokenizer.get_vocab()

    @torch.inference_mode()
    def score(self, ask, levels):
        if self.causal:
            turns = [{"role": "user", "content": ask.prompt}]
            inputs = self.tokenizer.apply_chat_template(
                turns, add_generation_prompt=True, return_tensors="pt", return_dict=True
            )
            inputs["logits_to_keep"] = 1
        else:
            inputs = self.tokenizer(ask.prompt, return_tensors="pt")
            inputs["decoder_input_ids"] = torch.tensor([[self.model.config.decoder_start_token_id]])
        chances = self.model(**inputs, use_cache=False).logits[0, -1].softmax(0)
        masses = [float(chances[self._spellings(letter)].sum()) for letter in ask.answers]
        return sum(level * mass for level, mass in zip(levels, masses, strict=True)) / sum(masses)

    def _spellings(self, letter):
        return [self.vocabulary[s] for s in (letter, f"▁{letter}", f"Ġ{letter}") if s in self.vocabulary]


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def time_plain(name, rubric, rows):
    items = [restore_item(row["id"], row, {}, None) for row in rows]
    posed = [rating(view_of(item, c), question_of(c)) for item in items for c in rubric.criteria]
    loop = PlainLoop(name)
    loop.score(*posed[0])
    return timed(lambda: [loop.score(*one) for one in posed])


def time_calibrant(judge, rubric, rows):
    score(rubric, rows[:1], judge=judge, cache=False)
    return timed(lambda: score(rubric, rows, judge=judge, cache=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--items", type=int, default=40)
    parser.add_argument("--dtype", nargs="+", default=["auto", "float32"])
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    rubric = Rubric.load("support-reply")
    rows = [json.loads(line) for line in ITEMS.read_text(encoding="utf-8").splitlines()][: options.items]
    expected, plain = time_plain(options.model, rubric, rows)
    print(f"{options.model}, {len(expected)} prompts, {torch.get_num_threads()} threads")
    print(f"plain loop, float32: {plain:.1f} s", flush=True)
    for dtype in options.dtype:
        run, seconds = time_calibrant(Judge(f"local/{options.model}", params={"dtype": dtype}), rubric, rows)
        scores = [result.criteria[criterion.name].score for result in run for criterion in rubric.criteria]
        gaps = [abs(ours - theirs) for ours, theirs in zip(scores, expected, strict=True)]
        summary = run.to_dict()
        ran = summary["signature"]["judgment"]["judges"][0]["params"]["dtype"]
        print(
            f"calibrant, {ran}: {seconds:.1f} s, {summary['input_tokens'] / seconds:.0f} tokens/s, "
            f"{plain / seconds:.2f} times the loop; {summary['calls']} prompts read; "
            f"scores differ by {sum(gaps) / len(gaps):.3f} on average and {max(gaps):.3f} at most",
            flush=True,
        )


if __name__ == "__main__":
    main()
