"""A private Ray that starts by itself, says nothing, talks only over loopback, and ends with its owner.

Left to its defaults, Ray listens on the LAN and calls the cloud metadata addresses even with usage statistics off.
Each setting below closes one such door. A Ray that the program has started itself is used as it is, and left running.
"""

import logging
import os
import secrets
import site
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from unittest.mock import DEFAULT, patch

import psutil

from eloledger_actors.sockets import private_folder
from eloledger_model.compiled import CACHE_ROOT

_OBJECT_STORE_BYTES = 1 << 30


def quiet_environment(home: Path) -> dict[str, str]:
    """The variables for any Ray process that we start. `home` is a private folder."""
    # Finding this file is what makes Ray skip asking the metadata addresses which cloud it is on.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_worker_niceness": "0",  # Or a busy neighbour starves a shard until it is taken for dead.
        "ELOLEDGER_CACHE_DIR": str(CACHE_ROOT),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", site.getuserbase()),  # It would move with HOME.
    }


_EMBEDDED_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps Ray on loopback on Linux too.
    "RAY_AUTH_MODE": "token",
    "RAY_enable_worker_prestart": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_memory_monitor_refresh_ms": "0",
    "SPT_NOENV": "1",  # Or Ray's process titles would overwrite the HOME that the reaper knows them by.
}

_LEFT_OUT = "start_monitor", "start_log_monitor", "start_api_server"
"""These processes take a second each and serve only a cluster, but no option of `ray.init` leaves them out."""

_TOKEN = secrets.token_hex(32)

_lock = threading.Lock()
_users = 0
_running = ExitStack()


@contextmanager
def embedded_ray(start: Callable[[], AbstractContextManager[None]] | None = None) -> Iterator[None]:
    """Ray runs while any of these is open. If there is none yet, `start` may bring another than the private one."""
    global _users
    with _lock:
        if not _users and not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
            _running.enter_context((start or _private_ray)())
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _running.close()


@contextmanager
def _private_ray() -> Iterator[None]:
    home = private_folder()
    command = [sys.executable, "-P", str(Path(__file__).with_name("reaper.py")), str(home)]
    reaper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    started: Future[None] = Future()
    stop = threading.Event()
    # Linux ends Ray's processes when the thread that started them ends, so they get a thread of their own. Off the
    # main thread Ray also leaves the program's signal handlers alone.
    keeper = threading.Thread(target=_keep, args=(home, started, stop), name="eloledger-ray", daemon=True)
    keeper.start()
    try:
        started.result()
        yield
    finally:
        stop.set()
        keeper.join()
        reaper.communicate(b".")


def _keep(home: Path, started: Future[None], stop: threading.Event) -> None:
    try:
        with _environment(quiet_environment(home) | _EMBEDDED_ONLY | {"RAY_AUTH_TOKEN": _TOKEN}):
            _start(home)
    except BaseException as error:
        started.set_exception(error)
        return
    started.set_result(None)
    stop.wait()
    sys.modules["ray"].shutdown()


def _start(home: Path) -> None:
    import ray

    # It may hold the token of a Ray that the program ran before.
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()  # type: ignore[attr-defined]
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # In case the program imported Ray before we did.
    ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    ray._private.worker._worker_logs_enabled = False  # Or a shard's death is announced on standard output.
    with patch.multiple("ray._private.node.Node", **dict.fromkeys(_LEFT_OUT, DEFAULT)):
        ray.init(
            address="local",
            num_gpus=0,
            object_store_memory=min(_OBJECT_STORE_BYTES, psutil.virtual_memory().available // 8),
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _node_ip_address="127.0.0.1",
            _temp_dir=str(home),
        )


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
