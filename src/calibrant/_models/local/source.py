"""From a judge's name to exact weights and a number type, without importing torch."""

import hashlib
import os
import platform
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from calibrant._digest import digest
from calibrant._errors import CalibrantError, excerpt
from calibrant._runtime.cache import Cache

DEFAULT_MODEL = "google/flan-t5-large"
GRANITE = "ibm-granite/granite-3.3-2b-instruct"
DTYPES = ("int8", "bfloat16", "float32")

_MODEL_FILES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja"}


def model_name(judge: str) -> str:
    """The id or folder in `local` or `local/ID_OR_FOLDER`."""
    if judge == "local":
        return DEFAULT_MODEL
    if is_granite(judge):
        return GRANITE
    name = judge.removeprefix("local/")
    if not name:
        raise CalibrantError("The judge `local/` names no model. Use `local`, or add an id or a folder.")
    return name.rstrip("/")


def is_granite(judge: str) -> bool:
    """Whether this is the short name. As with any id, a model's folder of that name comes first."""
    return judge == "local/granite" and model_folder("granite") is None


def model_folder(name: str) -> Path | None:
    """The folder that a name stands for; None for a Hugging Face id."""
    path = Path(name).expanduser()
    if (path / "config.json").is_file():
        return path.resolve()
    if path.is_absolute() or name.startswith(".") or name.count("/") > 1:
        why = "it holds no config.json" if path.is_dir() else "there is no such folder"
        raise CalibrantError(f"Cannot use {name} as a model: {why}. Name a folder that transformers saved.")
    return None


def hub_revision(name: str) -> str:
    """The commit of the copy on this machine. A model that is here is never updated unasked."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
        if not isinstance(config, str):
            config = hf_hub_download(name, "config.json")
    except Exception as error:  # the hub's client raises whatever its HTTP library of the day does
        raise CalibrantError(
            f"Cannot get the model {name}: it is not a folder, and Hugging Face gave: {excerpt(error, 200)} "
            "Check the name and the network; a gated model needs HF_TOKEN."
        ) from error
    return Path(config).parent.name


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(folder: Path, file_hash: Callable[[Path], str] = _file_hash) -> str:
    """A hash of the contents of a model's files, the same wherever the folder is copied."""
    files = [path for path in folder.iterdir() if path.suffix in _MODEL_FILES and path.is_file()]
    return digest({path.name: file_hash(path) for path in files})


def remembered_fingerprint(folder: Path, cache: Cache) -> str:
    """`fingerprint`, without reading again the gigabytes that have not changed."""

    def file_hash(path: Path) -> str:
        stat = path.stat()
        key = digest(["file", path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns], 64)
        known = cache.get(key)
        if known is None:
            known = _file_hash(path)
            cache.put(key, known)
        return str(known)

    try:
        return fingerprint(folder, file_hash)
    except OSError as error:
        raise CalibrantError(f"Cannot read the model in {folder}: {error}.") from error


def default_dtype(name: str, *, as_tree: bool = False) -> str:
    """The fastest number type that is sound for this model on this machine."""
    # int8 is a default only where its cost was measured.
    measured = name == GRANITE if as_tree else name.startswith("google/flan-t5-")
    if measured and is_x86() and not has_cuda():
        return "int8"
    return "bfloat16" if has_cuda() or _cpu_has_bfloat16() else "float32"


def is_x86() -> bool:
    return platform.machine().lower() in {"x86_64", "amd64"}


def has_cuda() -> bool:
    """Whether there is an NVIDIA driver, a visible device and a build of torch that can use them."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in {"", "-1"}:
        return False
    torch = find_spec("torch")
    if torch is None or not torch.origin:
        return False
    return any(Path(torch.origin).parent.glob("lib/*torch_cuda*"))


def _cpu_has_bfloat16() -> bool:
    try:
        flags = Path("/proc/cpuinfo").read_text(encoding="utf-8").split()
    except OSError:
        return False
    return "avx512_bf16" in flags or "amx_bf16" in flags
