"""Holds what the page has sent and computed, and runs its requests one at a time.

An *action* is an async function of (workspace, settings) that returns plain data for the page.
"""

import asyncio
import importlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from pyconv.errors import PyconvError
from pyconv.page.files import File, FileError

Settings: TypeAlias = Mapping[str, Any]
Reply: TypeAlias = dict[str, Any]


class Workspace:
    """The worker's state. `notify` sends the page an event while an action runs."""

    def __init__(self, notify: Callable[[Reply], None]) -> None:
        self.notify = notify
        self.files: dict[str, list[File]] = {}
        self.results: dict[str, dict[str, np.ndarray]] = {}
        self._task: asyncio.Future[Reply] | None = None

    def store(self, slot: str, files: Iterable[Mapping[str, Any]]) -> None:
        """Replace the files in one of the page's slots."""
        self.files[slot] = [
            File(file["name"], bytes(file["data"]), file.get("size")) for file in files
        ]

    def find_file(self, slot: str) -> File | None:
        """Return the first file in a slot, if there is one."""
        return next(iter(self.files.get(slot, ())), None)

    async def report(self, text: str, fraction: float | None = None) -> None:
        """Show progress, and give a cancellation the chance to arrive."""
        self.notify({"text": text, "fraction": fraction})
        await asyncio.sleep(0)

    async def handle(self, action: str, settings: Settings) -> Reply:
        """Run "module.function"; reply with its `result`, an `error`, or `cancelled`."""
        module, function = action.split(".")
        try:
            # A view is imported when it is first used, which keeps the first result quick.
            run = getattr(importlib.import_module(f"pyconv.page.{module}"), function)
            self._task = asyncio.ensure_future(run(self, settings))
            return {"result": await self._task}
        except asyncio.CancelledError:
            return {"cancelled": True}
        except FileError as error:
            slots = [slot for slot, files in self.files.items() if error.file in files]
            return {"error": str(error), "refused": slots}
        except MemoryError as error:
            return {"error": f"There is not enough memory. {error}"}
        except (PyconvError, ValueError, TypeError) as error:
            return {"error": str(error)}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}
        finally:
            self._task = None

    def cancel(self) -> None:
        """Stop the running action at its next `await`."""
        if self._task is not None:
            self._task.cancel()
