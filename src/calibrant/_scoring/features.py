from calibrant._scoring.heads import PanelJudgments  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.heads import Features  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.heads import texts_of  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.heads import _value_at  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.heads import _text_features  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._scoring.heads import _words_and_pairs  # noqa  # fmt: skip  # isort: skip  # BRIDGE
