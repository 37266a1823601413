"""Prompts as a tree of token spans, in which a start that they share stands once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

TokenRun = tuple[int, ...]
# The spans from the start of a prompt up to some point in it.
Branch = tuple[TokenRun, ...]

# This bounds the attention mask and the activations, however long a text is.
_LONGEST_SPAN = 256


@dataclass(frozen=True)
class Node:
    branch: Branch  # its own span is the last
    start: int  # the position of its first token

    @property
    def tokens(self) -> TokenRun:
        return self.branch[-1]

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


def branch_of(parts: Sequence[Sequence[int]]) -> Branch:
    """Where a prompt is split depends on it alone, so its arithmetic is the same in any batch."""
    spans = []
    for part in parts:
        for start in range(0, len(part), _LONGEST_SPAN):
            spans.append(tuple(part[start : start + _LONGEST_SPAN]))
    return tuple(spans)


def nodes_of(prompts: Sequence[Branch]) -> list[Node]:
    """Depth first: the last nodes to have covered the positions before a node are its ancestors."""
    nodes: dict[Branch, Node] = {}
    for prompt in sorted(prompts):
        for node in path_of(prompt):
            nodes.setdefault(node.branch, node)
    return list(nodes.values())


def path_of(prompt: Branch) -> Iterator[Node]:
    start = 0
    for count, span in enumerate(prompt, 1):
        yield Node(prompt[:count], start)
        start += len(span)
