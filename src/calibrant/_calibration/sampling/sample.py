"""BRIDGE: these have moved."""

from calibrant._calibration.sampling.sheet import Round as Round
from calibrant._release.sample import sample as sample
