"""Prompts as a tree of token spans, in which a start that they share stands once, and one pass over it.

Each token attends to its own prompt and to no other.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import accumulate

import torch
from torch import Tensor

from calibrant._models.local.decoder import Decoder, Layer

# The spans of tokens from the start of a prompt up to some point in it. It names a node of the tree.
Branch = tuple[tuple[int, ...], ...]
ByLayer = dict[int, Tensor]  # after so many layers, with a row for each prompt

# This bounds the attention mask and the activations, however long a text is.
_LONGEST_SPAN = 256
# A layer takes about this many tokens at a time. On a processor, more would push activations out of cache.
_CPU_RUN_TOKENS, _GPU_RUN_TOKENS = 512, 4096
# How many tokens' keys and values outlive a pass. Granite's take 160 kB each.
_KEPT_TOKENS = 2048


def branch_of(parts: Sequence[Sequence[int]]) -> Branch:
    """Where a prompt is split depends on it alone, so its arithmetic is the same in any batch."""
    spans = []
    for part in parts:
        for start in range(0, len(part), _LONGEST_SPAN):
            spans.append(tuple(part[start : start + _LONGEST_SPAN]))
    return tuple(spans)


def starts_of(prompt: Branch) -> list[Branch]:
    return [prompt[:count] for count in range(1, len(prompt) + 1)]


class _Node:
    pooled: Tensor  # where a prompt ends: of its `span`, in the latest layer

    def __init__(self, branch: Branch, span: slice | None) -> None:
        self.branch, self.tokens, self.span, self.is_end = branch, branch[-1], span, span is not None
        self.end = sum(map(len, branch))
        self.start = self.end - len(self.tokens)
        # Its keys and values, as layer x 2 x head x token x width, if they outlive the pass.
        self.memory: Tensor | None = None
        self.recalled = False  # whether an earlier pass filled that memory


class TreeNetwork:
    """A model, with the keys and values of the starts that prompts have lately shared, such as the rubric."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._kept: dict[Branch, Tensor] = {}

    def read(self, prompts: Mapping[Branch, slice], layers: Set[int]) -> tuple[ByLayer, ByLayer, set[Branch]]:
        """Each prompt's last hidden state, the mean attention values of its slice, and the nodes read."""
        decoder, depth = self._decoder, max(layers)
        # Sorted, they come depth first: the last nodes to cover the positions before one are its ancestors.
        branches = sorted({start for prompt in prompts for start in starts_of(prompt)})
        nodes = {branch: _Node(branch, prompts.get(branch)) for branch in branches}
        for branch, memory in self._kept.items():
            if branch in nodes and len(memory) >= depth and not nodes[branch].is_end:
                nodes[branch].memory, nodes[branch].recalled = memory, True
        # The likeliest to come again are those that most prompts share, and then the nearest to the root.
        uses = Counter(start for prompt in prompts for start in starts_of(prompt[:-1]))
        keeping = {}
        for branch in _fitting(sorted(uses, key=lambda branch: (-uses[branch], len(branch)))):
            if (kept := nodes[branch].memory) is None:
                kept = nodes[branch].memory = decoder.empty_memory(depth, len(branch[-1]))
            keeping[branch] = kept

        runs = _runs(decoder, nodes.values())
        # One layer's keys and values for the prompt being read. A node overwrites the branch before it.
        (trail,) = decoder.empty_memory(1, max(node.end for node in nodes.values()))
        states, pooled = {}, {}
        for index, layer in enumerate(decoder.layers(depth)):
            at_ends: dict[Branch, Tensor] = {}
            for run in runs:
                at_ends |= run.through(layer, index, trail, is_last=index + 1 == depth)
            if index + 1 in layers:
                states[index + 1] = torch.stack([at_ends[prompt] for prompt in prompts])
                pooled[index + 1] = torch.stack([nodes[prompt].pooled for prompt in prompts])

        for branch, memory in self._kept.items():
            keeping.setdefault(branch, memory)
        self._kept = {branch: keeping[branch] for branch in _fitting(list(keeping))}
        return states, pooled, {branch for branch, node in nodes.items() if not node.recalled}


class _Run:
    """Nodes that follow each other, and go through a layer's matrices together."""

    def __init__(self, decoder: Decoder, nodes: Sequence[_Node]) -> None:
        self._nodes = nodes
        self._last_rows: dict[Branch, int] = {}  # of the prompts that end here
        tokens: list[int] = []
        positions: list[int] = []
        for node in nodes:
            if not node.recalled:
                tokens += node.tokens
                positions += range(node.start, node.end)
            if node.is_end:
                self._last_rows[node.branch] = len(tokens) - 1
        self._hidden, self._angles = decoder.embed(tokens), decoder.angles(positions)

    def through(self, layer: Layer, index: int, trail: Tensor, *, is_last: bool) -> dict[Branch, Tensor]:
        """Gives the state at each prompt's end. In the last layer no other state is worked out."""
        queries, keys, values = layer.project(self._hidden, *self._angles)
        attended, rows = [], slice(0, 0)
        for node in self._nodes:
            own = trail[:, :, node.start : node.end]
            if node.recalled and node.memory is not None:
                own[:] = node.memory[index]
                continue
            rows = slice(rows.stop, rows.stop + len(node.tokens))
            own[0], own[1] = keys[rows].transpose(0, 1), values[rows].transpose(0, 1)
            if node.memory is not None:
                node.memory[index] = own
            if node.is_end:
                node.pooled = trail[1, :, node.span].mean(1).flatten()
            if node.is_end or not is_last:
                # All of the node's queries, so that a pass that stops here rounds as a longer one does.
                output = layer.attend(queries[rows], *trail[:, :, : node.end])
                attended.append(output[-1:] if is_last else output)
        if not attended:
            return {}
        last_rows = list(self._last_rows.values())
        if is_last:
            at_ends = layer.finish(self._hidden[last_rows], torch.cat(attended))
        else:
            self._hidden = layer.finish(self._hidden, torch.cat(attended))
            at_ends = self._hidden[last_rows]
        return dict(zip(self._last_rows, at_ends, strict=True))


def _runs(decoder: Decoder, nodes: Iterable[_Node]) -> list[_Run]:
    most = _CPU_RUN_TOKENS if decoder.device == "cpu" else _GPU_RUN_TOKENS
    groups: list[list[_Node]] = [[]]
    tokens = 0
    for node in nodes:
        more = 0 if node.recalled else len(node.tokens)
        if tokens + more > most:
            groups.append([])
            tokens = 0
        groups[-1].append(node)
        tokens += more
    return [_Run(decoder, group) for group in groups]


def _fitting(branches: list[Branch]) -> list[Branch]:
    """The first of these, up to the number of tokens that may be kept."""
    totals = accumulate(len(branch[-1]) for branch in branches)
    return [branch for branch, total in zip(branches, totals, strict=True) if total <= _KEPT_TOKENS]
