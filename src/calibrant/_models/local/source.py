"""From a judge's name to exact weights and a number type, and what loading any model needs."""

import hashlib
import json
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from calibrant._digest import digest
from calibrant._errors import CalibrantError, excerpt, listed
from calibrant._extras import require_extra
from calibrant._runtime.cache import Cache

GRANITE = "ibm-granite/granite-3.3-2b-instruct"
DTYPES = ("int8", "bfloat16", "float32")
# Those with Llama's layout. The tests hold each of them to transformers' own pass.
FAMILIES = ("granite", "llama", "mistral", "qwen2", "qwen3", "smollm3")

_MODEL_FILES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja"}
_CAUSES = {  # by the words in a library's error
    "trust_remote_code": "it needs its own code, which is never run",
    "out of memory": "it does not fit the GPU's memory. Name a smaller one, or set CUDA_VISIBLE_DEVICES=-1.",
}


@dataclass(frozen=True)
class Weights:
    """An exact model."""

    source: str  # a Hugging Face id, or the absolute path of a folder
    revision: str  # the hub's commit, or a hash of the folder's files
    dtype: str = "float32"
    folder: bool = False

    @property
    def commit(self) -> str | None:
        return None if self.folder else self.revision

    @property
    def options(self) -> dict[str, Any]:
        """For `from_pretrained`."""
        return {"revision": self.commit, "trust_remote_code": False}


def model_name(judge: str) -> str:
    """The id or folder in `local` or `local/ID_OR_FOLDER`. A model's folder comes before a short name."""
    name = judge.removeprefix("local/").rstrip("/")
    if judge == "local" or (name == "granite" and model_folder(name) is None):
        return GRANITE
    if not name:
        raise CalibrantError("The judge `local/` names no model. Use `local`, or add an id or a folder.")
    return name


def model_folder(name: str, base: Path = Path(), marker: str = "config.json") -> Path | None:
    """The folder that a name stands for, which holds the file `marker`; None for a Hugging Face id."""
    path = base / Path(name).expanduser()
    if (path / marker).is_file():
        return path.resolve()
    if Path(name).is_absolute() or name.startswith((".", "~")) or name.count("/") > 1:
        why = f"it holds no {marker}" if path.is_dir() else "there is no such folder"
        raise CalibrantError(f"Cannot use {name} as a model: {why}. Name a folder that transformers saved.")
    return None


def find_weights(name: str, dtype: str, cache: Cache) -> Weights:
    """Refuses a model that cannot be a judge, before more than its config.json is downloaded."""
    require_extra("local", "The embedded judge", "torch", "transformers", "huggingface_hub")
    folder = model_folder(name)
    config = folder / "config.json" if folder else hub_file(name, "config.json")
    try:
        _check_layout(name, config)
        if folder is None:
            return Weights(name, config.parent.name, dtype)
        revision = fingerprint(folder, lambda path: _remembered_hash(path, cache))
    except (OSError, ValueError) as error:
        raise CalibrantError(f"Cannot read the model in {config.parent}: {error}.") from error
    return Weights(str(folder), revision, dtype, folder=True)


def hub_file(name: str, file: str) -> Path:
    """Its folder is named for the commit. A model that is on this machine is never updated unasked."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        found = try_to_load_from_cache(name, file)
        return Path(found if isinstance(found, str) else hf_hub_download(name, file))
    except Exception as error:  # the hub's client raises whatever its HTTP library of the day does
        raise CalibrantError(
            f"Cannot get the model {name}: it is not a folder, and Hugging Face gave: {excerpt(error, 200)} "
            "Check the name and the network; a gated model needs HF_TOKEN."
        ) from error


def _check_layout(name: str, path: Path) -> None:
    config = dict(json.loads(path.read_bytes()))
    if config.get("model_type") not in FAMILIES:
        problem = f"is of the type {config.get('model_type')}"
    elif config.get("hidden_act", "silu") != "silu":
        problem = f"has the activation {config['hidden_act']}"
    elif config.get("quantization_config"):
        problem = "is already quantized"
    else:
        return
    raise CalibrantError(
        f"The model {name} {problem}, and the embedded judge takes unquantized chat models of the types "
        f"{listed(FAMILIES)}. Name `local`, or serve the model with Ollama or vLLM and name it `openai/NAME`."
    )


def file_hash(path: Path) -> str:
    stat = path.stat()
    return _hash_as_of(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@cache
def _hash_as_of(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(folder: Path, hash_of: Callable[[Path], str] = file_hash) -> str:
    """A hash of the contents of a model's files, the same wherever the folder is copied."""
    files = [path for path in folder.iterdir() if path.suffix in _MODEL_FILES and path.is_file()]
    return digest({path.name: hash_of(path) for path in files})


def _remembered_hash(path: Path, cache: Cache) -> str:
    """So that gigabytes which have not changed are not read again."""
    stat = path.stat()
    key = digest(["file", path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns], 64)
    known = cache.get(key)
    if known is None:
        known = file_hash(path)
        cache.put(key, known)
    return str(known)


def default_dtype(name: str) -> str:
    """The fastest number type that is sound for this model on this machine."""
    # int8 is a default only where its cost was measured.
    if name == GRANITE and is_x86() and not has_cuda():
        return "int8"
    return "bfloat16" if has_cuda() or _cpu_has_bfloat16() else "float32"


def is_x86() -> bool:
    return platform.machine().lower() in {"x86_64", "amd64"}


def has_cuda() -> bool:
    """Whether there is an NVIDIA driver, a visible device and a build of torch that can use them."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in {"", "-1"}:
        return False
    torch = find_spec("torch")
    return bool(torch and torch.origin and any(Path(torch.origin).parent.glob("lib/*torch_cuda*")))


def _cpu_has_bfloat16() -> bool:
    try:
        flags = Path("/proc/cpuinfo").read_text(encoding="utf-8").split()
    except OSError:
        return False
    return "avx512_bf16" in flags or "amx_bf16" in flags


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Silences transformers' reports and bars, and turns any failure into one that stops the run."""
    from huggingface_hub import utils as hub
    from transformers.utils import logging

    with ExitStack() as restoring:
        restoring.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled() and not hub.are_progress_bars_disabled():
            restoring.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
            hub.enable_progress_bars()  # they were switched off too, and a long download should still show
        try:
            yield
        except Exception as error:  # transformers, safetensors and the hub each have errors of their own
            why = next((plain for words, plain in _CAUSES.items() if words in str(error)), error)
            raise CalibrantError(f"Cannot load the model {source}: {excerpt(why, 300)}") from error
