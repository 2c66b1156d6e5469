"""Machines made of Linux namespaces, on a bridge that leads nowhere else. They all end when the drill does."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import psutil

HUB = "10.77.0.1"
"""The drill's own address, and the S3 server's."""

_INSIDE = "ELOLEDGER_DRILL_INSIDE"
_UNSHARE = ("unshare", "--net", "--pid", "--uts", "--mount-proc", "--fork", "--kill-child")


def leave_the_host(arguments: list[str]) -> None:
    """Runs the drill again as the first process of new namespaces, with no route and no link to the host's."""
    if os.getpid() != 1 or _INSIDE not in os.environ:
        os.execvpe("unshare", [*_UNSHARE, sys.executable, *arguments], os.environ | {_INSIDE: "1"})
    _run("ip link set lo up", "ip link add hub type bridge", f"ip address add {HUB}/24 dev hub", "ip link set hub up")


class Machine:
    """It has its own address, name and processes. It shares the host's files, except that `local` is its own."""

    def __init__(self, name: str, number: int, local: Path, environment: Mapping[str, str]) -> None:
        self.name, self.address, self.disk = name, f"10.77.0.{10 + number}", local.with_name(name)
        self._local, self._environment = local, environment
        self._boots = 0
        for folder in (local, self.disk):
            folder.mkdir(exist_ok=True)

    def boot(self) -> None:
        self._unshare = subprocess.Popen(
            [*_UNSHARE, "sh", "-c", "echo; read line"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._unshare.stdout and self._unshare.stdout.readline()
        [self._init] = psutil.Process(self._unshare.pid).children()
        self._boots += 1
        self._link = f"{self.name}-{self._boots}"
        _run(f"ip link add {self._link} type veth peer name eth0 address 02:00:0a:4d:00:{self.address[-2:]}")
        _run(f"ip link set eth0 netns {self._init.pid}", f"ip link set {self._link} master hub up")
        for command in (
            ("hostname", self.name),
            ("mount", "--bind", str(self.disk), str(self._local)),
            ("ip", "address", "add", f"{self.address}/24", "dev", "eth0"),
            ("ip", "link", "set", "eth0", "up"),
            ("ip", "link", "set", "lo", "up"),
        ):
            self.run(*command).check_returncode()

    def start(self, log: str, *command: str) -> subprocess.Popen[bytes]:
        with (self.disk / f"{log}.log").open("ab") as file:
            return subprocess.Popen(self._entering(command), env=self._environment, stdout=file, stderr=file)

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self._entering(command), env=self._environment, capture_output=True, text=True, timeout=600
        )

    def pull_the_plug(self) -> None:
        """Every process dies at once, and no connection is closed in good order."""
        if self._unshare.poll() is None:
            _run(f"ip link delete {self._link}")
            self._init.kill()
            self._unshare.communicate()

    def cut_off(self) -> None:
        _run(f"ip link set {self._link} nomaster")

    def reconnect(self) -> None:
        _run(f"ip link set {self._link} master hub")

    def _entering(self, command: tuple[str, ...]) -> list[str]:
        spaces = "--net", "--pid", "--uts", "--mount"
        return ["nsenter", f"--target={self._init.pid}", *spaces, f"--wd={Path.cwd()}", *command]


def _run(*commands: str) -> None:
    for command in commands:
        subprocess.run(command.split(), check=True)
