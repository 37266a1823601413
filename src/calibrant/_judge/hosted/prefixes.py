"""Which of an item's calls can reuse a prefix that the provider has cached."""

import os.path
from collections.abc import Sequence
from dataclasses import replace

from calibrant._digest import digest
from calibrant._models.hosted.chat import Prompt

# Providers cache prefixes from about 1,024 tokens.
_CACHEABLE_CHARACTERS = 4096


def in_waves(prompts: Sequence[Prompt]) -> list[dict[int, Prompt]]:
    """The prompts by index, with their shared prefixes marked, in waves that go one after another.

    A provider caches a prefix once a call has been through, so calls made at once would each pay. Claude and
    OpenAI put the schema before the prompt, so only calls with one schema share a prefix there, and Claude
    charges more for a marked one.
    """
    if not _cacheable_prefix(prompts):
        return [dict(enumerate(prompts))]
    by_schema: dict[str, dict[int, Prompt]] = {}
    for index, prompt in enumerate(prompts):
        by_schema.setdefault(digest(prompt.schema), {})[index] = prompt
    first: dict[int, Prompt] = {}
    later: dict[int, Prompt] = {}
    for alike in by_schema.values():
        shared = _cacheable_prefix(list(alike.values()))
        for index, prompt in alike.items():
            leads = index == 0 or (shared and index == min(alike))
            wave = first if leads else later
            wave[index] = replace(prompt, shared=shared)
    return [first, later]


def _cacheable_prefix(prompts: Sequence[Prompt]) -> int:
    """How many characters they start with in common, or 0 where a provider would not cache so few."""
    texts = [prompt.turns[0] for prompt in prompts]
    if len(texts) < 2 or len(texts[0]) < _CACHEABLE_CHARACTERS:
        return 0
    length = len(os.path.commonprefix(texts))  # noqa: RUF071 (not paths)
    return length if length >= _CACHEABLE_CHARACTERS else 0
