from calibrant._acceptance.record import record_path  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._acceptance.record import find_record  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._acceptance.record import heads_path  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._acceptance.record import load_record  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._acceptance.record import save_record  # noqa  # fmt: skip  # isort: skip  # BRIDGE
