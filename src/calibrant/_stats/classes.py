from calibrant._stats.agreement import ClassAgreement  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.agreement import class_agreement  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._stats.agreement import _share  # noqa  # fmt: skip  # isort: skip  # BRIDGE
