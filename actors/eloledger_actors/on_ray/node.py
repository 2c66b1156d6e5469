"""Starts a node of a Ray cluster that, like the private Ray, reports to nobody and asks no metadata address."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from eloledger_actors.on_ray.embedded import quiet_environment
from eloledger_model.compiled import CACHE_ROOT
from eloledger_model.errors import InputError


def become_node(ray_options: Sequence[str]) -> NoReturn:
    """Replaces this process with `ray start`, in the foreground."""
    if not os.environ.get("RAY_AUTH_TOKEN"):
        raise InputError(
            "Set RAY_AUTH_TOKEN to one long secret on every node: whoever can join a Ray can run code on it."
        )
    home = CACHE_ROOT / "ray-home"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    head_only = ["--include-dashboard=false"] if "--head" in ray_options else []
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats", *head_only]
    os.umask(0o077)
    os.execve(
        sys.executable, [*command, *ray_options], os.environ | quiet_environment(home) | {"RAY_AUTH_MODE": "token"}
    )
