from calibrant._authoring.library import _YES_OR_NO  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._authoring.library import schema_text  # noqa  # fmt: skip  # isort: skip  # BRIDGE
