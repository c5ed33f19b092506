"""Child processes, and what Linux knows about their CPU and memory."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 120


class VoidRunError(Exception):
    """The run did not measure what it was meant to, so its figures do not count."""


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_until(condition: Callable[[], bool], what: str, pause: float = 0.005) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise VoidRunError(f"gave up waiting for {what}")
        time.sleep(pause)


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def cpu_seconds_of_others() -> float:
    """The machine's busy time, less that of this process and its children that have ended."""
    user, nice, system, _idle, _iowait, *interrupts_and_steal = map(
        int, Path("/proc/stat").read_text().split()[1:9]
    )
    busy = (user + nice + system + sum(interrupts_and_steal)) / os.sysconf("SC_CLK_TCK")
    return busy - sum(os.times()[:4])


class Process:
    def __init__(self, command: Sequence[object], log: Path, user: str | None = None) -> None:
        self.name = Path(str(command[0])).name
        self._log = log
        # A setting left in the shell must not point the load at someone's real Redis.
        settings = ("RATELIMITD_", "THROTTLECRAB_")
        env = {key: value for key, value in os.environ.items() if not key.startswith(settings)}
        with log.open("wb") as output:
            self._child = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=env,
                user=user,
            )

    def running(self) -> bool:
        return self._child.poll() is None

    def wait_for(self, condition: Callable[[], bool]) -> None:
        wait_until(lambda: not self.running() or condition(), self.name)
        self._require_running()

    def output(self) -> str:
        """Wait for a successful exit and return what was printed."""
        if self._child.wait() != 0:
            raise self._failure()
        return self._log.read_text()

    def cpu_seconds(self) -> float:
        user, system = self._proc("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        return int(self._proc("statm").split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        self._child.send_signal(how)
        wait_until(lambda: not self.running(), f"{self.name} to stop")

    def _proc(self, file: str) -> str:
        self._require_running()
        return Path(f"/proc/{self._child.pid}/{file}").read_text()

    def _require_running(self) -> None:
        if not self.running():
            raise self._failure()

    def _failure(self) -> VoidRunError:
        last_words = " ".join(self._log.read_text(errors="replace").split())[-300:]
        return VoidRunError(f"{self.name} exited with {self._child.returncode}: {last_words}")
