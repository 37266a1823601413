from calibrant._calibration.rated import join_labels  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.rated import known_items  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.rated import within_sample  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.rated import with_labels  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.rated import with_judgments  # noqa  # fmt: skip  # isort: skip  # BRIDGE
