"""The exceptions that pyconv adds to Python's ValueError, TypeError and MemoryError."""


class PyconvError(Exception):
    """The base of every exception defined here."""


class ModelError(PyconvError, ValueError):
    """A model file is damaged, or uses something that pyconv does not support."""


class WebGLUnavailableError(PyconvError, RuntimeError):
    """WebGL2 was asked for and cannot be had; the message says why."""


class ContextLostError(PyconvError, RuntimeError):
    """The browser took the WebGL context away, and with it data that had no other copy."""


class ShaderError(PyconvError, RuntimeError):
    """The driver refused a generated shader; the message holds its log and the source."""
