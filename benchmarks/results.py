"""What a run measured, and its form on disk. Every report is made from this alone."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Record:
    """One measurement of one engine at one setting.

    `measure` is "resident", "host", "first" (model bytes to first result, cold) or "overhead".
    `status` is "ok", "wrong" (a wrong answer) or "failed" (no answer); only "ok" times count.
    `error` is the largest difference from onnxruntime, as a fraction of the largest output.
    """

    case: str
    measure: str
    engine: str
    setting: str
    status: str
    ms: float = 0.0
    samples: int = 0
    error: float | None = None
    peak_bytes: int | None = None
    note: str = ""


@dataclass(frozen=True)
class Case:
    """A case of one `kind`: layer, rare, network, volume, growth, overhead or desktop."""

    kind: str
    description: str = ""
    flops: int = 0
    is_wide_3x3: bool = False
    allowed_bytes: int = 0


@dataclass
class Results:
    """`peaks` maps each shape of shader to its GFLOP/s; `problems` lists what did not run."""

    machine: dict[str, Any] = field(default_factory=dict)
    peaks: dict[str, float] = field(default_factory=dict)
    round_trip_ms: float | None = None
    cases: dict[str, Case] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    profiles: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Results:
        data = json.loads(path.read_bytes())
        data["cases"] = {name: Case(**case) for name, case in data["cases"].items()}
        data["records"] = [Record(**record) for record in data["records"]]
        return cls(**data)

    def save(self, path: Path) -> None:
        """Replace the file in one step, so that a run that is killed leaves it whole."""
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")
        partial.replace(path)

    @property
    def software(self) -> bool:
        return bool(self.machine["software"])

    @property
    def peak_gflops(self) -> float | None:
        return max(self.peaks.values(), default=None)

    def names(self, kind: str, measure: str) -> list[str]:
        """The cases of one kind in which a measure was tried."""
        tried = {record.case for record in self.records if record.measure == measure}
        return [name for name, case in self.cases.items() if case.kind == kind and name in tried]

    def best(
        self, case: str, measure: str, engines: Iterable[str], setting: str | None = None
    ) -> Record | None:
        """The fastest right record among some engines, or else a record that says why none is."""
        candidates = combine_rounds(
            record
            for record in self.records
            if (record.case, record.measure) == (case, measure)
            and record.engine in engines
            and setting in (None, record.setting)
        )
        return min(candidates, key=lambda record: (record.status != "ok", record.ms), default=None)


def speedup(ours: Record | None, theirs: Record | None) -> float | None:
    """How many times faster `ours` is, if both gave right answers."""
    if ours and theirs and ours.status == theirs.status == "ok":
        return theirs.ms / ours.ms
    return None


def combine_rounds(records: Iterable[Record]) -> list[Record]:
    """One record for each thing measured: the median of its rounds, unless it ever went wrong."""
    rounds: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        key = record.case, record.measure, record.engine, record.setting
        rounds.setdefault(key, []).append(record)
    return [_combine(each) for each in rounds.values()]


def _combine(rounds: list[Record]) -> Record:
    for record in rounds:
        if record.status != "ok":
            return record
    return replace(rounds[0], ms=statistics.median(record.ms for record in rounds))
