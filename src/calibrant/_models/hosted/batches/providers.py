from calibrant._models.hosted.batches.api import _HINTS  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._models.hosted.batches.api import _AZURE_V1  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._models.hosted.batches.api import Provider  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._models.hosted.batches.api import provider_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._models.hosted.batches.api import no_batch_api  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._models.hosted.batches.api import name_for_litellm  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._models.hosted.batches.api import _provider_name  # noqa  # fmt: skip  # isort: skip  # BRIDGE
