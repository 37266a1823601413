"""Refuses, and records, every look-up of or connection to anything but loopback.

Python imports this as it starts, in each process that has this folder on its PYTHONPATH. It sees only
Python's sockets, and not those of native code or of programs such as git and Chromium.
"""

import ipaddress
import os
import socket
import sys
import traceback

LOG_VARIABLE = "CALIBRANT_TEST_NETWORK_LOG"

_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")


def _audit(event, arguments):
    if event in _LOOK_UPS:
        _check_host(event, arguments[0])
    elif event == "socket.getnameinfo":
        _check_address(event, arguments[0])
    elif event in _SENDS:
        _check_address(event, arguments[1])


def _check_address(event, address):
    # Any other form is a path on this machine, or the peer that was checked on connecting.
    if isinstance(address, tuple):
        _check_host(event, address[0])


def _check_host(event, host):
    if isinstance(host, bytes):
        host = host.decode(errors="replace")
    if _is_loopback(host) or _is_model_download():
        return
    attempt = f"{event} {host}"
    # The caller may swallow the exception, as litellm does, so the test learns of it from the file.
    if path := os.environ.get(LOG_VARIABLE):
        with open(path, "a", encoding="utf-8") as log:  # noqa: PTH123  pathlib would slow every start
            log.write(f"{attempt}, in process {os.getpid()}, through {', '.join(_calling_packages())}\n")
    raise PermissionError(f"Tests may reach only loopback: {attempt}")


def _is_loopback(host):
    if host in (None, "", "localhost"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    # 0.0.0.0 also means this machine, and waitress resolves it even when it is handed a socket.
    return address.is_loopback or address.is_unspecified


def _is_model_download():
    """Known by its caller, since the hub redirects to many hosts. litellm has no model to download."""
    packages = _calling_packages()
    return "huggingface_hub" in packages and "litellm" not in packages


def _calling_packages():
    packages = []
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in packages:
            packages.append(package)
    return packages


def _checked_first(connect):
    """Given a name, `connect` looks it up before it raises its audit event."""

    def checked(self, address):
        _check_address("socket.connect", address)
        return connect(self, address)

    return checked


sys.addaudithook(_audit)
socket.socket.connect = _checked_first(socket.socket.connect)
socket.socket.connect_ex = _checked_first(socket.socket.connect_ex)
