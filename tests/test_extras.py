import pytest

from calibrant import CalibrantError
from calibrant._extras import require_extra


def test_the_hint_for_learned_names_the_pythons_that_can_install_it():
    with pytest.raises(CalibrantError, match=r"Python 3\.11 and 3\.12"):
        require_extra("learned", "`comet`", "not_installed")
