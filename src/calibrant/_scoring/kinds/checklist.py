from calibrant._scoring.kinds import _MET  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import ChecklistEntry  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import Checklist  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import entries_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _entry  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _questions  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _findings  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _score_checklist  # noqa  # fmt: skip  # isort: skip  # BRIDGE
