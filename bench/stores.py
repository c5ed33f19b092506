"""Throwaway Redis and Postgres servers."""

import os
import re
import shutil
import signal
import socket
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.lab import PEER, Lab
from bench.process import LOOPBACK, Process, VoidRunError, free_port, milliseconds, wait_until

CLUSTER_SLOTS = 16384


@dataclass(frozen=True)
class Redis:
    port: int
    nodes: list[Process]

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}"

    def command(self, *words: object) -> str:
        command = ["redis-cli", "-h", LOOPBACK, "-p", str(self.port), *map(str, words)]
        return subprocess.check_output(command, text=True)

    def used_bytes(self) -> int:
        return int(self.command("info", "memory").partition("used_memory:")[2].split()[0])

    def round_trip_ms(self) -> float:
        with socket.create_connection((LOOPBACK, self.port)) as connection:

            def ping() -> None:
                connection.sendall(b"PING\r\n")
                connection.recv(64)

            return statistics.median(milliseconds(ping) for _ in range(9))


def redis_version(server: str) -> str:
    banner = subprocess.check_output([server, "--version"], text=True)
    return "".join(re.findall(r" v=(\S+)", banner))


def redis(lab: Lab, server: str = "redis-server", *settings: object) -> Redis:
    port = free_port()
    place = ("--bind", LOOPBACK, "--port", port, "--dir", lab.folder(), "--save", "")
    return Redis(port, [lab.serve(port, server, *place, *settings)])


def distant_redis(lab: Lab, round_trip_ms: int) -> Redis:
    near, port = redis(lab), free_port()
    ends = (f"--listen={LOOPBACK}:{port}", f"--upstream={LOOPBACK}:{near.port}")
    lab.serve(port, PEER, "delay", *ends, f"--round-trip-ms={round_trip_ms}")
    return Redis(port, near.nodes)


def redis_cluster(lab: Lab, primaries: int = 3) -> Redis:
    members: list[Redis] = []
    for index in range(primaries):
        bus = free_port()
        member = redis(lab, "redis-server", "--cluster-enabled", "yes", "--cluster-port", bus)
        first, end = (CLUSTER_SLOTS * share // primaries for share in (index, index + 1))
        member.command("cluster", "addslotsrange", first, end - 1)
        for other in members:
            other.command("cluster", "meet", LOOPBACK, member.port, bus)
        members.append(member)
    wait_until(
        lambda: all("cluster_state:ok" in member.command("cluster", "info") for member in members),
        "the cluster to form",
        pause=0.1,
    )
    return Redis(members[0].port, [node for member in members for node in member.nodes])


def postgres(lab: Lab) -> str:
    """Start a server and return its URL."""
    programs, folder, port = _postgres_programs(), lab.folder(), free_port()
    # Postgres refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)
    lab.spawn(programs / "initdb", "-N", "-A", "trust", "-U", "bench", folder, user=user).output()
    address = ("-h", LOOPBACK, "-p", str(port))
    command = (programs / "postgres", "-D", folder, "-k", folder, *address)
    server = lab.spawn(*command, user=user, stop=signal.SIGQUIT)
    server.wait_for(lambda: subprocess.call([programs / "pg_isready", "-q", *address]) == 0)
    return f"postgres://bench@{LOOPBACK}:{port}/postgres"


def _postgres_programs() -> Path:
    # Debian keeps the server's programs off PATH.
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    if found is None:
        raise VoidRunError("Postgres is not installed")
    return Path(found).resolve().parent
