"""Arguments and groups of flags that several commands share."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from calibrant._errors import CalibrantError, excerpt

if TYPE_CHECKING:
    from calibrant._judge.settings import Judge

_NEAREST = ", here, beside the rubric or above"

RubricArgument = Annotated[str, Argument(metavar="RUBRIC", help="A YAML file, or a built-in rubric's name.")]
DataArgument = Annotated[
    Path,
    Argument(metavar="DATA", help="The items: JSONL, JSON, CSV, TSV, XLSX, Parquet, or a tool's export."),
]
OptionalDataArgument = Annotated[Path | None, Argument(metavar="[DATA]", help="The items.")]
JsonFlag = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
ByOption = Annotated[list[str] | None, Option(metavar="COLUMN", help="Give the figures for each value too.")]
RecordOption = Annotated[
    Path | None, Option(help=f"The acceptance record. [default: calibration/NAME.json{_NEAREST}]")
]
AllowJudgeChangeFlag = Annotated[
    bool, Option("--allow-judge-change", help="Compare runs that were judged differently.")
]
VerboseFlag = Annotated[bool, Option("--verbose", help="Print every figure, and not only what decided.")]
HtmlOption = Annotated[Path | None, Option(help="Write a one-file HTML report here.")]


def pairs(flag: str, entries: list[str] | None) -> dict[str, str]:
    """Repeated `KEY=VALUE` flags as a mapping."""
    values: dict[str, str] = {}
    for entry in entries or ():
        key, equals, value = entry.partition("=")
        if not (key.strip() and equals):
            # The entry is not repeated here, since it may be a key that was pasted in the wrong place.
            raise CalibrantError(f"{flag} takes KEY=VALUE.")
        if key.strip() in values:
            raise CalibrantError(f"{flag} names `{excerpt(key, 40)}` twice. Keep one.")
        values[key.strip()] = value.strip()
    return values


@dataclass(frozen=True)
class TableFlags:
    map: Annotated[
        list[str] | None, Option(metavar="FIELD=COLUMN", help="Read a field from a column or a dotted path.")
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The worksheet to read.")] = None
    format: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What wrote the items, such as langfuse, otlp or table. [default: by their shape]",
        ),
    ] = None
    no_unwrap: Annotated[
        bool,
        Option("--no-unwrap", help="Judge each output with any message object or think block around it."),
    ] = False
    image_root: Annotated[Path | None, Option(help="Allow images from this folder too.")] = None

    def arguments(self) -> dict[str, Any]:
        as_given = {"sheet": self.sheet, "format": self.format, "image_root": self.image_root}
        return {"map": pairs("--map", self.map), "unwrap": not self.no_unwrap, **as_given}


@dataclass(frozen=True)
class JudgeFlags:
    judge: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL",
            help="A litellm model, `local`, `local/ID` or `python/MODULE:FUNCTION`. "
            "To score or calibrate with a panel, repeat it.",
        ),
    ] = None
    api_base: Annotated[str | None, Option(metavar="URL", help="The judge's endpoint.")] = None
    method: Annotated[
        str | None,
        Option(metavar="auto|direct|logprobs|samples|decisions", help="How the judge gives a score."),
    ] = None
    samples: Annotated[int | None, Option(metavar="N", help="Average N replies.")] = None
    calls: Annotated[
        str | None, Option(metavar="per-criterion|per-item", help="What one call asks about.")
    ] = None
    param: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Passed to litellm.")] = None
    escalate_to: Annotated[
        str | None, Option(metavar="MODEL", help="A second judge, for what the first is unsure of.")
    ] = None
    concurrency: Annotated[int, Option(metavar="N", help="The most calls in flight.")] = 16
    rpm: Annotated[float | None, Option(metavar="N", help="The most calls in a minute.")] = None
    max_cost: Annotated[float | None, Option(metavar="DOLLARS", help="Stop before spending more.")] = None

    def judges(self) -> list["Judge"]:
        """One for each --judge. With none, one that takes its model from the rubric's `judge` block."""
        from calibrant._judge.settings import Judge

        params = {key: _typed(value) for key, value in pairs("--param", self.param).items()}
        settings = {key: value for key, value in vars(self).items() if key not in ("judge", "param")}
        models: list[str | None] = [*self.judge] if self.judge else [None]
        return [Judge(model, params=params, **settings) for model in models]

    def one_judge(self) -> "Judge":
        if len(judges := self.judges()) > 1:
            raise CalibrantError("This command takes one --judge, not a panel.")
        return judges[0]


def _typed(value: str) -> Any:
    try:
        return json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return value


@dataclass(frozen=True)
class CacheFlags:
    cache: Annotated[Path | None, Option(help=f"The cache. [default: .calibrant/cache.sqlite{_NEAREST}]")] = (
        None
    )
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor keep replies.")] = False

    def arguments(self) -> dict[str, Any]:
        if self.cache and self.no_cache:
            raise CalibrantError("Give --cache or --no-cache, not both.")
        return {"cache": self.cache or not self.no_cache}


@dataclass(frozen=True)
class RunFlags(CacheFlags):
    allow_code: Annotated[bool, Option("--allow-code", help="Run the Python code that the rubric names.")] = (
        False
    )
    workers: Annotated[int | None, Option(metavar="N", help="Spread the work over N local processes.")] = None
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")] = (
        None
    )

    def arguments(self) -> dict[str, Any]:
        where = {"allow_code": self.allow_code, "workers": self.workers, "cluster": self.cluster}
        return {**super().arguments(), **where}
