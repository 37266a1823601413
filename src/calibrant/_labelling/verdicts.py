from calibrant._labelling.questions import VERDICT  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.questions import FAIL  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.questions import _QUESTION  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.questions import _LEVELS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.questions import verdict_rubric  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.questions import is_verdict  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.questions import fields_for_rater  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.questions import check_verdicts_file  # noqa  # fmt: skip  # isort: skip  # BRIDGE
