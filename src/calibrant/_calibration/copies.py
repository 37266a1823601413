from calibrant._calibration.rated import has_text  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.rated import judged_texts  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.rated import merged_units  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._calibration.rated import with_copies_grouped  # noqa  # fmt: skip  # isort: skip  # BRIDGE
