from calibrant._rubric.views import condition_fields  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._rubric.views import applies  # noqa  # fmt: skip  # isort: skip  # BRIDGE
