"""The metrics' models on this machine: their exact versions, and texts as vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._models.local import source


@dataclass(frozen=True)
class Checkpoint:
    """One exact version of a model in a folder or on Hugging Face."""

    source: str
    revision: str | None  # None for a folder
    version: str

    @classmethod
    def locate(cls, name: str, folder: Path, marker: str = "config.json") -> Self:
        """`marker` is a small file that every such model has. Nothing larger is downloaded yet."""
        path = folder / Path(name).expanduser()
        if (path / marker).is_file():
            return cls(str(path.resolve()), None, _folder_hash(path))
        if path.is_dir() or Path(name).is_absolute() or name.startswith((".", "~")) or name.count("/") > 1:
            problem = f"it holds no {marker}" if path.is_dir() else "there is no such folder"
            raise CalibrantError(f"Cannot use {path} as a model: {problem}.")
        revision = source.hub_file(name, marker).parent.name
        return cls(name, revision, revision[:12])

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Loads without progress bars and reports, and turns any failure into one that stops the run."""
        with source.quiet_transformers(), source.loading(self.source):
            yield


def _folder_hash(folder: Path) -> str:
    """Hidden files and folders at the top, such as `.git`, are no part of the model."""
    hashes = {}
    for file in folder.rglob("*"):
        name = file.relative_to(folder).as_posix()
        if file.is_file() and not name.startswith("."):
            hashes[name] = _file_hash(file)
    return digest(hashes, 12)


def _file_hash(path: Path) -> str:
    stat = path.stat()
    return _hash_as_of(path.resolve(), stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns)


@cache
def _hash_as_of(path: Path, *stamp: int) -> str:
    return source.file_hash(path)


@lru_cache(maxsize=2)
def sentence_model(weights: Checkpoint) -> Any:
    from sentence_transformers import SentenceTransformer

    with weights.loading():
        return SentenceTransformer(weights.source, revision=weights.revision, trust_remote_code=False)


@lru_cache(maxsize=1024)
def embed_locally(weights: Checkpoint, text: str) -> list[float]:
    """One text at a time, so that a vector does not depend on what it was padded beside."""
    vector: list[float] = sentence_model(weights).encode(text, show_progress_bar=False).tolist()
    return vector
