"""Every operation in numpy: the desktop back end, and the oracle of the GPU tests."""

from pyconv.reference.evaluation import evaluate

__all__ = ["evaluate"]
