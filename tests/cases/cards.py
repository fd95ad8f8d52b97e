"""A graphics card's plans and shaders, on whichever renderer the browser has."""

from contextlib import contextmanager
from dataclasses import replace

from pyconv.webgl import device


@contextmanager
def card_limits():
    """Drop the software renderer's ways of blocking, reading and packing."""
    gpu = device.current()
    limits, gpu.limits = gpu.limits, replace(gpu.limits, software=False, samples=False)
    try:
        yield
    finally:
        gpu.limits = limits
