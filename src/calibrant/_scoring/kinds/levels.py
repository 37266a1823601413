from calibrant._scoring.kinds import question_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import _shown_example  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import Levels  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.kinds import by_view  # noqa  # fmt: skip  # isort: skip  # BRIDGE
