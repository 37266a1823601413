"""Prompts as a tree of token spans, in which a start that they share stands once, and one pass over it.

Each token attends to its own prompt and to no other.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import torch
from torch import Tensor

from calibrant._models.local.decoder import Decoder, Layer

TokenRun = tuple[int, ...]
# The spans from the start of a prompt up to some point in it.
Branch = tuple[TokenRun, ...]

# This bounds the attention mask and the activations, however long a text is.
_LONGEST_SPAN = 256

# A layer takes about this many tokens at a time. On a processor, more would push activations out of cache.
_CPU_RUN_TOKENS = 512
_GPU_RUN_TOKENS = 4096
# How many tokens' keys and values outlive a pass. Granite's take 160 kB each.
_KEPT_TOKENS = 2048

# A node's keys and values, as layer x 2 x head x token x width. Many small tensors would fragment the heap.
_Memory: TypeAlias = Tensor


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


@dataclass
class _Run:
    """Nodes that follow each other, and go through a layer's matrices together."""

    nodes: list[Node] = field(default_factory=list)
    rows: dict[Branch, slice] = field(default_factory=dict)  # none for a node that an earlier pass read
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)

    def add_rows(self, node: Node) -> None:
        self.rows[node.branch] = slice(len(self.tokens), len(self.tokens) + len(node.tokens))
        self.tokens += node.tokens
        self.positions += range(node.start, node.end)


class _Trail:
    """The keys and values of the prompt being read. Each node overwrites the branch that came before it."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._both: Tensor | None = None

    def extend(self, node: Node, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if self._both is None:
            self._both = keys.new_empty(2, keys.shape[0], self._length, keys.shape[2])
        self._both[0, :, node.start : node.end] = keys
        self._both[1, :, node.start : node.end] = values
        return self._both[0, :, : node.end], self._both[1, :, : node.end]


class TreeNetwork:
    """A model, with the keys and values of the starts that prompts have lately shared, such as the rubric."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._kept: dict[Branch, _Memory] = {}

    def states(
        self, prompts: Sequence[Branch], layers: Collection[int]
    ) -> tuple[dict[int, Tensor], set[Branch]]:
        """Each prompt's last hidden state after each of these numbers of layers, and the nodes read."""
        depth = max(layers)
        nodes = nodes_of(prompts)
        ends = set(prompts)
        recalled = {}
        for node in nodes:
            memory = self._kept.get(node.branch)
            if memory is not None and len(memory) >= depth and node.branch not in ends:
                recalled[node.branch] = memory
        keeping = _worth_keeping(prompts)
        filling = {}
        for branch in keeping:
            if branch not in recalled:
                filling[branch] = self._decoder.empty_memory(depth, len(branch[-1]))

        sweep = _Sweep(self._decoder, nodes, ends, recalled, filling)
        states = {}
        for number, layer in enumerate(self._decoder.layers(depth), 1):
            at_ends = sweep.through(layer, number - 1, is_last=number == depth)
            if number in layers:
                states[number] = torch.stack([at_ends[prompt] for prompt in prompts])

        memories = recalled | filling
        self._keep({branch: memories[branch] for branch in keeping})
        return states, {node.branch for node in nodes} - recalled.keys()

    def _keep(self, memories: dict[Branch, _Memory]) -> None:
        """The new ones, and then as many of the latest older ones as there is room for."""
        candidates = dict(memories)
        for branch, memory in self._kept.items():
            candidates.setdefault(branch, memory)
        self._kept = {branch: candidates[branch] for branch in _fitting(list(candidates))}


class _Sweep:
    """The hidden states of a tree's tokens, on their way up the layers."""

    def __init__(
        self,
        decoder: Decoder,
        nodes: Sequence[Node],
        ends: Collection[Branch],
        recalled: dict[Branch, _Memory],
        filling: dict[Branch, _Memory],
    ) -> None:
        self._ends, self._recalled, self._filling = ends, recalled, filling
        self._trail = _Trail(max(node.end for node in nodes))
        self._runs = _runs(nodes, recalled, _CPU_RUN_TOKENS if decoder.device == "cpu" else _GPU_RUN_TOKENS)
        self._hidden = [decoder.embed(run.tokens) for run in self._runs]
        self._angles = [decoder.angles(run.positions) for run in self._runs]

    def through(self, layer: Layer, index: int, *, is_last: bool) -> dict[Branch, Tensor]:
        """Take every token through a layer. Gives the state at each prompt's end."""
        at_ends: dict[Branch, Tensor] = {}
        for place, run in enumerate(self._runs):
            hidden = self._hidden[place]
            attended = self._attend(layer, index, run, layer.project(hidden, *self._angles[place]), is_last)
            ends = [branch for branch in run.rows if branch in self._ends]
            last_rows = [run.rows[branch].stop - 1 for branch in ends]
            if not is_last:
                self._hidden[place] = layer.finish(hidden, torch.cat(attended))
                at_ends.update(zip(ends, self._hidden[place][last_rows], strict=True))
            elif ends:
                at_ends.update(zip(ends, layer.finish(hidden[last_rows], torch.cat(attended)), strict=True))
        return at_ends

    def _attend(
        self, layer: Layer, index: int, run: _Run, projected: tuple[Tensor, Tensor, Tensor], is_last: bool
    ) -> list[Tensor]:
        """Attention's output for each node. In the last layer, only the prompts' ends need it."""
        queries, keys, values = projected
        attended = []
        for node in run.nodes:
            if node.branch in self._recalled:
                self._trail.extend(node, *self._recalled[node.branch][index])
                continue
            rows = run.rows[node.branch]
            own_keys, own_values = keys[rows].transpose(0, 1), values[rows].transpose(0, 1)
            if node.branch in self._filling:
                self._filling[node.branch][index] = torch.stack([own_keys, own_values])
            seen = self._trail.extend(node, own_keys, own_values)
            if not is_last:
                attended.append(layer.attend(queries[rows], *seen))
            elif node.branch in self._ends:
                # All of the node's queries, so that a pass that stops here rounds as a longer one does.
                attended.append(layer.attend(queries[rows], *seen)[-1:])
        return attended


def _runs(nodes: Sequence[Node], recalled: Collection[Branch], most: int) -> list[_Run]:
    runs = [_Run()]
    for node in nodes:
        if node.branch not in recalled:
            if len(runs[-1].tokens) + len(node.tokens) > most and runs[-1].tokens:
                runs.append(_Run())
            runs[-1].add_rows(node)
        runs[-1].nodes.append(node)
    return runs


def _worth_keeping(prompts: Sequence[Branch]) -> list[Branch]:
    """The nodes likeliest to come again: those that most prompts share, and then the nearest to the root."""
    uses: Counter[Branch] = Counter()
    for prompt in prompts:
        uses.update(node.branch for node in path_of(prompt[:-1]))
    return _fitting(sorted(uses, key=lambda branch: (-uses[branch], len(branch))))


def _fitting(branches: Sequence[Branch]) -> list[Branch]:
    room = _KEPT_TOKENS
    for count, branch in enumerate(branches):
        room -= len(branch[-1])
        if room < 0:
            return list(branches[:count])
    return list(branches)
