"""TRL's GRPOTrainer takes steps with `scorer.reward`, on plain and on conversational prompts.

python -m benchmarks.trl_step

It needs `trl`. The policy is a tiny random model, and the judge a loopback server that is reached through
litellm. That judge likes the word `yes`, puts `rude` under the floor, and fails on `broken`.
"""

import logging
import os
from contextlib import chdir
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
import trl
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers

from calibrant import Judge, Scorer
from tests.loopback import Call, Fault, JudgeServer, scored

WORDS = ["<eos>", "<unk>", "yes", "no", "rude", "broken", "may", "I", "stay", "go"]
LEVELS = {0: "No.", 1: "Yes."}
RUBRIC = {
    "name": "agreeable",
    "criteria": [
        {"name": "agrees", "question": "Does it agree?", "levels": LEVELS},
        {"name": "polite", "question": "Is it polite?", "levels": LEVELS, "weight": 0, "floor": 1},
    ],
}


def judge(call: Call) -> object:
    assert call.field("input").startswith("may I") and call.field("reference") == "yes"
    words = call.field("output").split()
    if "Is it polite?" in call.prompt:
        return scored(int("rude" not in words))
    return Fault(400, "Not today.") if "broken" in words else scored(int("yes" in words))


def policy() -> tuple[transformers.PreTrainedModel, transformers.PreTrainedTokenizerFast]:
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<eos>", pad_token="<eos>"
    )
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(WORDS), eos_token_id=0, pad_token_id=0, **sizes)
    return transformers.LlamaForCausalLM(config), tokenizer


def train(scorer: Scorer, *, conversational: bool, steps: int) -> None:
    transformers.set_seed(0)
    model, tokenizer = policy()
    before = torch.nn.utils.parameters_to_vector(model.parameters()).detach().clone()
    prompts: list[Any] = ["may I stay", "may I go"]
    if conversational:
        prompts = [[{"role": "user", "content": prompt}] for prompt in prompts]
    settings = trl.GRPOConfig(
        max_steps=steps,
        per_device_train_batch_size=32,
        num_generations=16,
        max_completion_length=3,
        learning_rate=0.02,
        logging_steps=1,
        save_strategy="no",
        use_cpu=True,
        bf16=False,
        disable_tqdm=True,
    )
    data = Dataset.from_dict({"prompt": prompts, "answer": ["yes", "yes"]})
    trainer = trl.GRPOTrainer(model, scorer.reward, settings, data, processing_class=tokenizer)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    means = [log["rewards/agreeable/mean"] for log in trainer.state.log_history if "reward" in log]
    assert len(means) == steps and means[-1] > means[0]
    assert not torch.equal(before, torch.nn.utils.parameters_to_vector(model.parameters()))
    kind = "conversational" if conversational else "plain"
    print(f"TRL {trl.__version__}, {kind} prompts: reward {means[0]:.2f} to {means[-1]:.2f} in {steps} steps")


def main() -> None:
    os.environ["OPENAI_API_KEY"] = "sk-loopback"
    logging.disable(logging.WARNING)  # of each reward that is None
    with TemporaryDirectory() as folder, chdir(folder), JudgeServer(judge) as server:
        settings = {"judge": Judge("openai/judge", api_base=server.url), "map": {"reference": "answer"}}
        with Scorer(RUBRIC, **settings) as scorer:
            for conversational in (False, True):
                train(scorer, conversational=conversational, steps=10)


if __name__ == "__main__":
    main()
