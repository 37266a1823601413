"""Public data sets that people labelled, fetched at a pinned commit and written as items and labels."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from calibrant._answer import Answer
from calibrant._commands import option
from calibrant._data.decoding import explaining_errors
from calibrant._errors import CalibrantError, did_you_mean, listed
from calibrant._files import write_text
from calibrant._json import Answered, Hidden

HOST = "https://raw.githubusercontent.com"

_MAX_BYTES = 20_000_000
_TIMEOUT_SECONDS = 30
_UNIEVAL = "maszhongming/UniEval/d33e7b6cfebe97b2bafe435adbd818230d5a416a/reproduce/data"
_LLMBAR = "princeton-nlp/LLMBar/900616bff90b6c6c8e1681f7d079250637c55992/Dataset/LLMBar"

_Rows = list[dict[str, Any]]
_Labelled = Iterator[tuple[dict[str, Any], dict[str, Any]]]  # each item with its labels


@dataclass(frozen=True)
class DataSet:
    path: str  # owner, repository, commit and file
    sha256: str
    convert: Callable[[_Rows], _Labelled]
    credit: str


@dataclass(frozen=True)
class Fetched(Answered):
    name: str
    items: Path
    labels: Path
    credit: str
    answer: Hidden[Answer]


def _topical_chat(rows: _Rows) -> _Labelled:
    criteria = ("naturalness", "coherence", "engagingness", "groundedness")
    for index, row in enumerate(rows):
        conversation, reply = divmod(index, 6)
        item = {
            "id": f"c{conversation:02}-{reply}",
            "group": f"c{conversation:02}",
            "system": row["system_id"],
            "input": "\n".join(turn.strip() for turn in row["source"].strip().split("\n")),
            "context": row["context"].strip(),
            "output": row["system_output"].strip(),
        }
        yield item, {name: row["scores"][name] for name in criteria}


def _qags(rows: _Rows) -> _Labelled:
    for index, row in enumerate(rows):
        texts = {"context": row["source"].strip(), "output": row["system_output"].strip()}
        yield {"id": f"q{index:03}", **texts}, {"faithfulness": row["scores"]["consistency"]}


def _llmbar(rows: _Rows) -> _Labelled:
    for index, row in enumerate(rows):
        pair = {"output_a": row["output_1"], "output_b": row["output_2"]}
        yield {"id": f"p{index:02}", "input": row["input"], **pair}, {"winner": "AB"[row["label"] - 1]}


DATA_SETS = {
    "topical-chat": DataSet(
        f"{_UNIEVAL}/dialogue/topical_chat.json",
        "f6361daa6fe162f636d2071a60322a784acd770be0bf3a6920ac949d751b978a",
        _topical_chat,
        "360 Topical-Chat replies, each label the mean of three USR annotators (Mehri and Eskenazi, 2020). "
        "From maszhongming/UniEval, MIT licence.",
    ),
    "qags": DataSet(
        f"{_UNIEVAL}/fact/qags_cnndm.json",
        "de8d216db28b0ce89edf761bf639d1917adca6704c29d807a1e99a0aaaa4b2c5",
        _qags,
        "235 CNN/DailyMail summaries, each label the share of sentences that the crowd workers of QAGS "
        "found supported (Wang et al., 2020). From maszhongming/UniEval, MIT licence.",
    ),
    "llmbar": DataSet(
        f"{_LLMBAR}/Natural/dataset.json",
        "f7127b7aa78104cb8e03a2b1b3ac0077e95b125714dd441a8ee63666145a3375",
        _llmbar,
        "100 pairs of LLMBar Natural, labelled by its authors (Zeng et al., 2024). "
        "From princeton-nlp/LLMBar, MIT licence.",
    ),
}


def fetch(name: str, *, copy: Path | None = None, folder: Path, host: str = HOST) -> Fetched:
    """Write `items.jsonl` and `labels.csv` in `folder`, from a download or from a copy in or below `copy`."""
    if name not in DATA_SETS:
        raise CalibrantError(
            f"There is no data set `{name}`.{did_you_mean(name, DATA_SETS)} Choose from {listed(DATA_SETS)}."
        )
    data_set = DATA_SETS[name]
    content = _download(data_set, host) if copy is None else _find_copy(data_set, copy)
    rows = list(data_set.convert(json.loads(content)))
    items = [json.dumps(item, ensure_ascii=False) for item, _ in rows]
    labels = [["id", *rows[0][1]], *([item["id"], *scores.values()] for item, scores in rows)]
    items_path, labels_path = folder / "items.jsonl", folder / "labels.csv"
    texts = {
        items_path: "".join(f"{line}\n" for line in items),
        labels_path: "".join(",".join(map(str, cells)) + "\n" for cells in labels),
    }
    for path, text in texts.items():
        with explaining_errors(path):
            if path.exists() and path.read_bytes() != text.encode():
                raise CalibrantError(
                    f"{path} exists and holds other data. Remove it, or add {option('out', 'DIR')}."
                )
    for path, text in texts.items():
        write_text(path, text)
    answer = Answer.of(headline=f"Wrote {items_path} and {labels_path}.")
    return Fetched(name, items_path, labels_path, data_set.credit, answer)


def _download(data_set: DataSet, host: str) -> bytes:
    url = f"{host}/{data_set.path}"
    advice = f"Try again, or download the file yourself and add {option('from', 'DIR')}."
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(_MAX_BYTES)
    except (OSError, HTTPException) as error:
        raise CalibrantError(f"Cannot download {url}: {getattr(error, 'reason', error)}. {advice}") from error
    if _sha256(content) != data_set.sha256:
        raise CalibrantError(f"What came from {url} does not have the SHA-256 {data_set.sha256}. {advice}")
    return content


def _find_copy(data_set: DataSet, copy: Path) -> bytes:
    name = Path(data_set.path).name
    with explaining_errors(copy):
        # A clone of LLMBar has several files of this name, and the hash picks the right one.
        for path in [copy] if copy.is_file() else filter(Path.is_file, copy.rglob(name)):
            with path.open("rb") as file:
                content = file.read(_MAX_BYTES)
            # Git on Windows changes the line ends of what it checks out.
            if data_set.sha256 in (_sha256(content), _sha256(content.replace(b"\r", b""))):
                return content
    raise CalibrantError(
        f"{copy} holds no {name} with the SHA-256 {data_set.sha256}. The right file is {HOST}/{data_set.path}"
    )


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
