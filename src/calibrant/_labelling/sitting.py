from calibrant._labelling.session import Asked  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.session import is_off_scale  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.session import Task  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.session import Sitting  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._labelling.session import task_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
