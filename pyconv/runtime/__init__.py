"""Running a graph on either back end: the one path that all three front ends share."""

from pyconv.planner.plan import Step
from pyconv.runtime.backend import check_size, resolve_backend
from pyconv.runtime.jobs import Job, finish, finish_async
from pyconv.runtime.program import Program
from pyconv.runtime.tensor import Tensor, as_operand

__all__ = [
    "Job",
    "Program",
    "Step",
    "Tensor",
    "as_operand",
    "check_size",
    "finish",
    "finish_async",
    "resolve_backend",
]
