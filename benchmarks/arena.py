"""Puts contenders through one case: all prepare side by side, then each is timed while alone."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from benchmarks import models
from benchmarks.cases import Material
from benchmarks.contenders import Contender
from benchmarks.pool import EngineError, Tab
from benchmarks.results import Record
from benchmarks.workload import Layer, TimeBox

TRIVIAL = Layer("trivial", (1, 4, 8, 8), 4, 3)

Plan = dict[Contender, list[str]]  # The measures to take of each contender.


class Arena:
    """The contenders' browsers. `report` receives each record as soon as it is measured."""

    def __init__(self, peers: Path, timeout: float, report: Callable[[Record], None]) -> None:
        self.peers, self.timeout, self.report = peers, timeout, report
        self.trivial = Material(models.build_layer(TRIVIAL), 1, TRIVIAL)
        self.tabs: dict[Contender, Tab] = {}

    def start(self, contenders: Iterable[Contender]) -> list[Future[None]]:
        """Begin to load the contenders that are not running, and return without waiting."""
        loads = []
        for contender in contenders:
            if contender not in self.tabs:
                self.tabs[contender] = Tab(contender, self.peers, self.timeout)
            loads.append(self.tabs[contender].load(self.trivial.workload(contender)))
        return loads

    def stop(self, keep: Iterable[Contender] = ()) -> list[Future[None]]:
        """Begin to end every browser but those to keep, and return without waiting."""
        return [tab.stop() for contender, tab in self.tabs.items() if contender not in keep]

    def compete(
        self, case: str, material: Material, plan: Plan, box: TimeBox, fresh: bool = False
    ) -> None:
        """Take the planned measures. `fresh` gives pyconv a new context, to count its memory."""
        self.start(plan)
        received = {
            contender: self.tabs[contender].task("receive", material.workload(contender), fresh)
            for contender in plan
        }
        wait([*received.values(), *(tab.idle() for tab in self.tabs.values())])
        firsts = {}
        for contender, measures in plan.items():
            if "first" not in measures:
                firsts[contender] = self._prepare(contender, measures, received[contender])
        wait([tab.idle() for tab in self.tabs.values()])
        for contender, measures in plan.items():
            first = firsts.get(contender) or self._prepare(contender, measures, received[contender])
            opening = outcome(first)
            for measure in measures:
                fields = opening
                if measure != "first" and opening["status"] == "ok":
                    fields = outcome(self.tabs[contender].task(measure, box))
                    fields.setdefault("error", opening["error"])
                self.report(Record(case, measure, contender.engine, contender.setting, **fields))
        self.free(plan)

    def free(self, contenders: Iterable[Contender]) -> None:
        """Drop the workload, and end any browser whose engine cannot go on."""
        freed = {contender: self.tabs[contender].task("free") for contender in contenders}
        for contender, healthy in freed.items():
            if healthy.exception() or not healthy.result():
                self.tabs[contender].stop()

    def _prepare(
        self, contender: Contender, measures: list[str], received: Future[Any]
    ) -> Future[Any]:
        if received.exception():
            return received
        first = self.tabs[contender].task("first")
        if "resident" in measures:
            self.tabs[contender].task("warm_resident")
        return first


def outcome(task: Future[Any]) -> dict[str, Any]:
    """The fields of a record, from a task that may have failed."""
    try:
        return dict(task.result())
    except EngineError as error:
        return {"status": "failed", "note": str(error)}


def count_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
