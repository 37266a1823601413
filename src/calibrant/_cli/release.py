from calibrant._cli.gate import AllowPartialFlag  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._cli.gate import MarkdownOption  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._cli.gate import TrustJudgeFlag  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._cli.gate import withdraw_reports  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from dataclasses import make_dataclass  # fmt: skip  # isort: skip  # BRIDGE

ReleaseFlags = make_dataclass("ReleaseFlags", [])  # BRIDGE

EXITS = {"pass": 0, "fail": 1, "inconclusive": 3}  # fmt: skip  # BRIDGE
run_json = None  # BRIDGE
