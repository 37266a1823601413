from calibrant._report.html.charts import Tone  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.charts import COLOUR  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.charts import _VARIABLE  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.charts import _STYLE  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.charts import Margins  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.charts import chart  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.charts import _retagged  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._report.html.charts import short  # noqa  # fmt: skip  # isort: skip  # BRIDGE
