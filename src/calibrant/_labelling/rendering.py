from calibrant._labelling.views import rendered  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.views import _texts_with_calls  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.views import _render  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.views import _is_json  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.views import _arguments  # noqa  # fmt: skip  # isort: skip  # BRIDGE
