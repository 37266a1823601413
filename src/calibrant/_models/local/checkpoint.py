"""Reading a model's tensors one at a time, so that the whole of it is never in memory unquantized."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import safe_open
from torch import Tensor

from calibrant._models.local.ask import Weights

_SINGLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"


class TensorFiles:
    def __init__(self, weights: Weights) -> None:
        self._files: dict[str, Path] = {}
        self._shapes: dict[str, list[int]] = {}
        for path in _shards(weights):
            with safe_open(path, "pt") as file:
                names = file.keys()
                for name in names:
                    self._files[name] = path
                    self._shapes[name] = file.get_slice(name).get_shape()

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def __getitem__(self, name: str) -> Tensor:
        # Opened anew each time: the pages of a file count as the process's memory while it stays mapped.
        with safe_open(self._files[name], "pt") as file:
            return file.get_tensor(name)

    def check(self, shapes: Mapping[str, Sequence[int]]) -> None:
        for name, shape in shapes.items():
            if name not in self:
                raise ValueError(f"it is not a whole language model (it lacks {name})")
            if self._shapes[name] != list(shape):
                raise ValueError(f"its {name} has not the shape that its config.json gives")


def _shards(weights: Weights) -> list[Path]:
    # The single file comes first, as in transformers, unless only the index is on this machine.
    for downloading in (False, True):
        if single := _file(weights, _SINGLE, downloading):
            return [single]
        if index := _file(weights, _INDEX, downloading):
            return _listed_shards(weights, index)
    raise ValueError("no weights were found in the safetensors format; check the model and the network")


def _listed_shards(weights: Weights, index: Path) -> list[Path]:
    names = json.loads(index.read_text(encoding="utf-8"))["weight_map"].values()
    paths = []
    for name in sorted(set(names)):
        path = _file(weights, name, downloading=True)
        if path is None:
            raise ValueError(f"its file {name} was not found; check the model and the network")
        paths.append(path)
    return paths


def _file(weights: Weights, name: str, downloading: bool) -> Path | None:
    if weights.folder:
        path = Path(weights.source) / name
        return path if path.is_file() else None
    try:
        found = hf_hub_download(
            weights.source, name, revision=weights.revision, local_files_only=not downloading
        )
    except EntryNotFoundError:
        return None
    return Path(found)
