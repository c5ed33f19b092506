"""Trials that both suites use."""

import itertools
import statistics
from collections.abc import Callable, Sequence

from bench import contenders, load, rules, stores
from bench.lab import Lab
from bench.process import milliseconds, wait_until
from bench.rules import Rule
from bench.scenario import Metric, Sample, Trial
from bench.service import Ratelimitd
from bench.workloads import Workload

EDITS = 7
THREE_SUBJECTS = ("user", "ip", "global")


def one_rule() -> Sequence[Rule]:
    return [rules.per("user")]


def in_memory(workload: Workload, rule_set: Callable[[], Sequence[Rule]] = one_rule) -> Trial:
    return lambda lab: load.http(lab, contenders.ratelimitd(lab, rule_set()), workload)


def on_redis(
    contender: str,
    workload: Workload,
    subjects: Sequence[str] = ("user",),
    store: Callable[[Lab], stores.Redis] = stores.redis,
) -> Trial:
    start = contenders.ON_REDIS[contender]
    return lambda lab: load.http(lab, start(lab, store(lab), subjects, rules.GENEROUS), workload)


def over_grpc(streams: int) -> Trial:
    return lambda lab: load.grpc(lab, contenders.ratelimitd(lab, one_rule()), streams)


class Editor:
    """Changes the per-user rule's limit, to a new value each time."""

    def __init__(self, service: Ratelimitd) -> None:
        self._service = service
        self._limits = itertools.count(rules.GENEROUS + 1)
        listed = service.call("GET", "/rule")["rules"]
        (self._id,) = (rule["id"] for rule in listed if rule["name"] == "user")

    def edit(self) -> int:
        limit = next(self._limits)
        self._service.call("PUT", f"/rule/{self._id}", rules.per("user", limit=limit))
        return limit


def time_edits(writer: Ratelimitd, reader: Ratelimitd) -> Sample:
    """From sending an edit to `writer` until a check on `reader` is decided by it."""
    editor = Editor(writer)

    def edit_and_see() -> None:
        limit, check = editor.edit(), {"user_id": "editor"}
        wait_until(
            lambda: reader.call("POST", "/check", check).get("limit") == limit,
            "the edit to hold",
            pause=0.001,
        )

    times = [milliseconds(edit_and_see) for _ in range(EDITS)]
    return {Metric.EDIT: statistics.median(times), Metric.WORST_EDIT: max(times)}
