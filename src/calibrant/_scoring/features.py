from calibrant._scoring.heads import PanelJudgments  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.heads import Features  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.heads import texts_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
