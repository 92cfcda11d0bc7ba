"""Connect to a Ray cluster, or start a private one."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from tracegrade.errors import UsageError

_CONNECT_SECONDS = 5
_API_SERVER = "ray._private.services.start_api_server"
# Ray also leaves out what a .gitignore names, and so every local store.
_NEVER_SENT = [".env", ".env.*", ".git", ".venv", "venv", "node_modules", "__pycache__"]


@contextmanager
def connected(*, send_folder: bool) -> Iterator[None]:
    """A connection that the caller has made is used as it is, and stays open."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        if send_folder:
            raise UsageError(
                "Ray is connected already, so the folder cannot be sent. "
                "Give your own ray.init a runtime_env with a working_dir."
            )
        yield
        return
    address = os.environ.get("RAY_ADDRESS") or "local"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Calls that are under way when a job ends are abandoned on purpose.
    os.environ.setdefault("RAY_IGNORE_UNHANDLED_ERRORS", "1")
    if address == "local":
        # Read as Ray is imported. Despite its name, it keeps Ray on loopback on Linux too.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    elif address != "auto":
        _check_reachable(address)
    import ray

    settings: dict[str, Any] = {"logging_level": logging.ERROR}
    if address == "local":
        settings["include_dashboard"] = False
    if send_folder:
        settings["runtime_env"] = {"working_dir": os.getcwd(), "excludes": _NEVER_SENT}
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        try:
            # A new Ray's API server asks clouds' metadata servers where it is, even with usage
            # reports and the dashboard off. No setting leaves it out, and nothing here needs it.
            with patch(_API_SERVER, return_value=(None, None), create=True):
                ray.init(address, **settings)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise UsageError(f"Cannot use Ray at {address}: {error}") from None
        # Ray's own handler would exit without saving what is scored.
        with suppress(ValueError):  # Not the main thread, so Ray has set none.
            signal.signal(signal.SIGTERM, on_sigterm)
        yield
    finally:
        ray.shutdown()


def free_cpus() -> int:
    """Or all of them, while all are busy: workers then join as room is made."""
    import ray

    free, total = (
        int(of().get("CPU", 0)) for of in (ray.available_resources, ray.cluster_resources)
    )
    return free or total or 1


def _check_reachable(address: str) -> None:
    """Ray itself would try for minutes."""
    try:
        place = urlsplit(f"//{address.removeprefix('ray://')}")
        host, port = place.hostname, place.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise UsageError(
            f"RAY_ADDRESS is {address!r}. Give the head node's HOST:PORT, such as "
            "10.0.0.5:6379, or `auto` on one of the cluster's nodes."
        )
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise UsageError(
            f"Cannot reach the Ray cluster at {address}: {error.strerror or error}. "
            "Check RAY_ADDRESS, or unset it to use this machine's cores."
        ) from None
