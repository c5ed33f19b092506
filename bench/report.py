"""The results as Markdown."""

import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bench.lab import Options
from bench.scenario import Metric, Outcome, Results, Runs, Target
from bench.stores import redis_version
from bench.workloads import CONNECTIONS, USERS

NOISY_CORES = 0.15
COLUMNS = [metric for metric in Metric if metric is not Metric.FOREIGN_CORES]
LEGEND = """\
- `bare`: axum parses the check and sends a fixed decision.
- `textbook`: one Redis script call per rule, sent together.
- `limitador`, `limitador-cached`: the library behind the same handler, not Limitador's own server.
- `throttlecrab`: its server over HTTP, with its defaults. It counts in memory and has no rules."""


def number(value: float) -> str:
    """Three significant digits: the rest is noise."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def heading(options: Options, rounds: int) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    return (
        f"{len(os.sched_getaffinity(0))} cores ({processor}) carry the load, the service and "
        f"Redis {redis_version('redis-server')} together. {CONNECTIONS} connections and "
        f"{USERS:,} users unless said. Rounds: {rounds} of {options.seconds} s, after "
        f"{options.warm_up_seconds} s of warm-up; figures are medians.\n"
    )


def section(outcome: Outcome) -> str:
    scenario, results = outcome
    shown = [m for m in COLUMNS if any(runs.median(m) is not None for runs in results.values())]
    rows = (
        [name, *(_cell(runs.median(metric)) for metric in shown)] for name, runs in results.items()
    )
    table = _table(["", *(metric.value for metric in shown)], rows, ["---"] + ["--:"] * len(shown))
    notes = "".join(
        f"\n- {name}: {note}" for name, runs in results.items() for note in _notes(runs)
    )
    return f"### {scenario.title}\n\n{table}\n{notes}".rstrip() + "\n"


def _notes(runs: Runs) -> Iterator[str]:
    yield from (f"a round is void: {reason}" for reason in runs.voided)
    if (cores := runs.median(Metric.FOREIGN_CORES) or 0) > NOISY_CORES:
        yield f"disturbed: other work took {cores:.1f} cores"


def targets(outcomes: Sequence[Outcome]) -> str:
    """Targets whose contenders were not selected are left out."""
    rows = [
        [scenario.name, *_verdict(target, results)]
        for scenario, results in outcomes
        for target in scenario.targets
        if {target.contender, target.of} <= {*results, None}
    ]
    table = _table(["Scenario", "Target", "Measured", ""], rows, ["---", "---", "--:", "---"])
    return f"### Targets\n\n{table}\n\n{LEGEND}" if rows else ""


def _verdict(target: Target, results: Results) -> list[str]:
    bound = number(target.bound) + (f" of {target.of}" if target.of else "")
    goal = f"{target.contender}, {target.metric.value}: {target.relation} {bound}"
    value = target.value(results)
    if value is None:
        return [goal, "", "**void**"]
    return [goal, number(value), "met" if target.is_met_by(value) else "**missed**"]


def _cell(value: float | None) -> str:
    return "" if value is None else number(value)


def _table(header: list[str], rows: Iterable[list[str]], alignment: list[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *rows))
