from calibrant._calibration.rated import check_files_differ  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.rated import check_values_differ  # noqa  # fmt: skip  # isort: skip  # BRIDGE
