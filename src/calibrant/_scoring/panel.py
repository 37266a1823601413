from calibrant._scoring.combining import Mapper  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.combining import combine  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.combining import mapped  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.combining import raw  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.combining import pooled  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.combining import on_curve  # noqa  # fmt: skip  # isort: skip  # BRIDGE
