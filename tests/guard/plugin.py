"""Fails a test if it, or a Python process that it started, tried to reach anything but loopback."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.guard.sitecustomize import LOG_VARIABLE  # the import guards this process

GUARD_FOLDER = Path(__file__).parent

_LOG = pytest.StashKey[Path]()


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="network-guard-")
    config.add_cleanup(folder.cleanup)
    log = config.stash[_LOG] = Path(folder.name, "attempts")
    log.touch()

    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    environment.setenv(LOG_VARIABLE, str(log))
    environment.setenv("PYTHONPATH", str(GUARD_FOLDER), prepend=os.pathsep)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    finally:
        _fail_on_attempts(item.config.stash[_LOG])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    try:
        return (yield)
    finally:
        _fail_on_attempts(item.config.stash[_LOG])


def _fail_on_attempts(log):
    if attempts := log.read_text(encoding="utf-8"):
        log.write_text("")
        pytest.fail(f"Something tried to leave this machine:\n{attempts}", pytrace=False)
