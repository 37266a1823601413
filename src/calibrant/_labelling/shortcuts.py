from calibrant._labelling.views import _DIGITS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.views import _LETTERS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.views import _MORE  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.views import shortcuts_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.views import _in_turn  # noqa  # fmt: skip  # isort: skip  # BRIDGE
