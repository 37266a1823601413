from calibrant._rubric.views import scale_for  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._rubric.views import check_withheld  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._rubric.views import scale_for as classes_for  # noqa  # fmt: skip  # isort: skip  # BRIDGE
