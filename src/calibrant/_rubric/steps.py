from calibrant._rubric.views import MOST_JUDGED_STEPS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._rubric.views import MOST_HISTORY_CHARACTERS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._rubric.views import Subject  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._rubric.views import subjects_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._rubric.views import excess_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._rubric.views import steps_in_view  # noqa  # fmt: skip  # isort: skip  # BRIDGE
