"""A loop with no framework: on HTTP, or on litellm as it comes, with logprobs or with a tuned collector."""

import asyncio
import gc
import json
import sys
from collections import defaultdict
from importlib import import_module
from itertools import product

from benchmarks.throughput.workload import (
    CRITERIA,
    DECISION_MODEL,
    IN_FLIGHT,
    MODEL,
    conversation,
    plain_request,
    read_items,
    write_levels,
)


async def judge(path, call):
    jobs, levels = product(read_items(path), CRITERIA), defaultdict(dict)

    async def take_turns():
        for item, criterion in jobs:
            reply = await call(plain_request(item, criterion))
            levels[item["id"]][criterion.name] = json.loads(reply)["score"]

    await asyncio.gather(*(take_turns() for _ in range(IN_FLIGHT)))
    write_levels(levels)


async def over_http(path, url):
    import aiohttp

    async with aiohttp.ClientSession() as session:

        async def call(request):
            async with session.post(f"{url}/chat/completions", json={"model": MODEL, **request}) as response:
                return (await response.json())["choices"][0]["message"]["content"]

        await judge(path, call)


def tuned_litellm():
    gc.set_threshold(50_000, 20, 20)
    gc.disable()
    import litellm

    gc.freeze()
    gc.enable()
    return litellm


async def over_litellm(path, url, mode):
    asked = {"logprobs": True, "top_logprobs": 10} if mode == "logprobs" else {}
    litellm = tuned_litellm() if mode == "tuned" else import_module("litellm")

    async def call(request):
        response = await litellm.acompletion(model=f"openai/{MODEL}", api_base=url, **request, **asked)
        return response.choices[0].message.content

    await judge(path, call)


async def over_decisions(path, url):
    """With a tuned collector, so this is the most that any program on litellm can reach."""
    litellm = tuned_litellm()
    items, levels = read_items(path), {}
    questions = [
        {
            "type": "score",
            "name": criterion.name,
            "instructions": criterion.question,
            "levels": [{"label": anchor} for anchor in criterion.anchors],
        }
        for criterion in CRITERIA
    ]

    async def take_turns():
        for item in items:
            text = f"{conversation(item)}\n\nReply: {item['output']}"
            reply = await litellm.adecisions(f"typesafe/{DECISION_MODEL}", text, questions, api_base=url)
            levels[item["id"]] = {answer.name: 1 + answer.score for answer in reply.answers}

    await asyncio.gather(*(take_turns() for _ in range(IN_FLIGHT)))
    write_levels(levels)


if __name__ == "__main__":
    path, url, mode = sys.argv[1:]
    special = {"http": over_http, "decisions": over_decisions}.get(mode)
    asyncio.run(special(path, url) if special else over_litellm(path, url, mode))
