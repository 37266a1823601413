"""Texts as vectors, from a litellm embedding model or a sentence-transformers model on this machine."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

from calibrant._digest import digest
from calibrant._errors import CalibrantError, excerpt
from calibrant._models.hosted.faults import Fault, classify
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.hosted.retries import LONGEST_RETRY_AFTER, pause_after
from calibrant._models.local import source

_ATTEMPTS = 6
_TIMEOUT_SECONDS = 60
_PASSING = ("rate_limit", "timeout", "transient")
_ADVICE = {
    "credentials": "was refused: {}. Set the provider's key in the environment.",
    "unknown_model": "was not found: {}. Check its name, and the endpoint in the environment.",
    "quota": "has no quota left: {}. Run the same command once there is more.",
    "unreachable": "cannot be reached: {}. Check the network, and the endpoint in the environment.",
}
# litellm takes a URL in a model's name as the endpoint, and would send the user's key there.
_HOSTED_NAME = re.compile(r"(?!.*(?://|\.\.))[\w@][\w.:@/-]*")


class _NoRetries(int):
    """A 0 that survives litellm's `max_retries or DEFAULT`, so that its client does not retry beneath us."""

    def __bool__(self) -> bool:
        return True


class EmbeddingError(Exception):
    """These texts could not be embedded, though others may be."""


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


def check_hosted(model: str) -> None:
    """Refuse a name that is not a plain litellm model name."""
    if not _HOSTED_NAME.fullmatch(model):
        raise CalibrantError(
            f"`{excerpt(model)}` is not a model's name. An endpoint comes from the environment (such as "
            "OPENAI_API_BASE), never from a rubric; a folder is written `local/FOLDER`."
        )
    try:
        load_litellm().get_llm_provider(model)
    except Exception:
        raise CalibrantError(
            f"litellm knows no provider for the embedding model `{model}`. Write `PROVIDER/MODEL`, such as "
            f"`openai/text-embedding-3-small`, or `local/{model}` to run it on this machine."
        ) from None


def embed_hosted(model: str, texts: Sequence[str]) -> list[list[float]]:
    """Raises CalibrantError for what would fail every row, and EmbeddingError for the rest."""
    for attempt in range(1, _ATTEMPTS + 1):
        response = _call(model, texts)
        if attempt == _ATTEMPTS or not _may_pass(response):
            break
        time.sleep(pause_after(response, attempt))
    if isinstance(response, Fault):
        if response.kind in _ADVICE:
            raise CalibrantError(
                f"The embedding model {model} {_ADVICE[response.kind].format(response.message)}"
            )
        raise EmbeddingError(f"the embedding call failed: {response.message}")
    entries = sorted(response.data, key=lambda entry: entry["index"])
    if len(entries) != len(texts):
        raise EmbeddingError(f"{model} returned {len(entries)} vectors for {len(texts)} texts")
    return [entry["embedding"] for entry in entries]


def _call(model: str, texts: Sequence[str]) -> Any:
    try:
        return load_litellm().embedding(
            model=model, input=list(texts), timeout=_TIMEOUT_SECONDS, max_retries=_NoRetries()
        )
    except Exception as error:
        return classify(error, {}, ())


def _may_pass(outcome: object) -> bool:
    if not isinstance(outcome, Fault):
        return False
    return outcome.kind in _PASSING and (outcome.retry_after or 0) <= LONGEST_RETRY_AFTER
