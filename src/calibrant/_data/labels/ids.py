from calibrant._data.labels.reading import match_ids  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.labels.reading import no_id_matches  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.labels.reading import respelled  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.labels.reading import spell_ids  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._data.labels.reading import bare_id  # noqa  # fmt: skip  # isort: skip  # BRIDGE
