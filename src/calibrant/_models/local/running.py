"""What every pass of a local model has in common: its turn, its device, its faults and its answer."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import utils as hub_utils
from transformers.utils import logging

from calibrant._errors import CalibrantError, excerpt
from calibrant._models.local.ask import ReadingT, Weights
from calibrant._models.local.source import fingerprint
from calibrant._models.local.tokens import Tokens

OVERFLOW = "the model's numbers overflowed; try --param dtype=float32"

# Under this, the model meant to say something else, and the answers' odds against each other are noise.
_LEAST_PROBABILITY = 0.01

# A worker may have several threads, but the model is loaded once and a pass uses every core.
_TURN = threading.Lock()


@contextmanager
def running(weights: Weights) -> Iterator[None]:
    with _TURN, _quiet(), torch.inference_mode():
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise CalibrantError(
                f"{weights.source} does not fit the GPU's memory. Name a smaller model, "
                "or hide the GPU with CUDA_VISIBLE_DEVICES=-1."
            ) from error


@contextmanager
def loading(weights: Weights, *, check_files: bool = True) -> Iterator[None]:
    try:
        if check_files and weights.folder and fingerprint(Path(weights.source)) != weights.revision:
            raise ValueError("its files here are not those that the run started with")
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # transformers, safetensors and the hub each have errors of their own
        cause = "it needs its own code, which is never run" if "trust_remote_code" in str(error) else error
        raise CalibrantError(f"Cannot load the model {weights.source}: {excerpt(cause, 300)}") from error


def load_options(weights: Weights) -> dict[str, Any]:
    """The keywords for `from_pretrained`."""
    options: dict[str, Any] = {"trust_remote_code": False}
    if not weights.folder:
        options["revision"] = weights.revision
    return options


def answered(reading: ReadingT, vocabulary: Any, tokens: Tokens, words: Sequence[str]) -> ReadingT:
    """The reading with each word's share, from the probabilities of the whole vocabulary."""
    masses = [float(vocabulary[tokens.of_answer(word)].sum()) for word in words]
    total = sum(masses)
    if not math.isfinite(total):
        return replace(reading, error=OVERFLOW)
    if total < _LEAST_PROBABILITY:
        return replace(reading, error=f"the model gave all the answers together a probability of {total:.2%}")
    return replace(reading, probabilities=[mass / total for mass in masses])


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence transformers for the length of a batch, leaving a calling program's settings as they were."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    own_bars = logging.is_progress_bar_enabled()
    download_bars = not hub_utils.are_progress_bars_disabled()
    if own_bars:
        logging.disable_progress_bar()
        # transformers switches the hub's bars with its own, and a long download should still show.
        _show_download_bars(download_bars)
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if own_bars:
            logging.enable_progress_bar()
            _show_download_bars(download_bars)


def _show_download_bars(shown: bool) -> None:
    if shown:
        hub_utils.enable_progress_bars()
    else:
        hub_utils.disable_progress_bars()
