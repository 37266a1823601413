from calibrant._models.hosted.batches.model import MOST_TRIES  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._models.hosted.batches.model import _WORTH_ANOTHER_TRY  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._models.hosted.batches.model import Outcome  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._models.hosted.batches.model import Outcomes  # noqa  # fmt: skip  # isort: skip  # BRIDGE
