"""The Python view: runs the editor's code, and sends the page what it prints and shows."""

import contextlib
import io
import linecache
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

import pyconv
from pyconv.page.files import read_image
from pyconv.page.pictures import draw_array
from pyconv.page.workspace import Reply, Settings, Workspace

FILE_NAME = "<editor>"
MOST_CHARACTERS = 100_000
MOST_PICTURES = 100
LARGEST_PRINTED_ARRAY = 100


class Output(io.TextIOBase):
    """Passes text and pictures to the page, up to a bound that keeps the page responsive."""

    def __init__(self, notify: Callable[[Reply], None]) -> None:
        self._notify = notify
        self._characters = 0
        self._pictures = 0

    def write(self, text: str) -> int:
        """Print text."""
        room = MOST_CHARACTERS - self._characters
        self._characters += len(text)
        if text and room >= 0:
            cut = f"\n[no more than {MOST_CHARACTERS:,} characters are shown]\n"
            self._notify({"printed": text if len(text) <= room else text[:room] + cut})
        return len(text)

    def show(self, array: Any, title: str = "") -> None:
        """Show an array: (H, W), (H, W, 3) or (3, H, W) as an image, others as maps or a plot."""
        array = np.asarray(array)
        if array.dtype.kind not in "biuf" or array.size == 0:
            raise ValueError(f"show takes real numbers, not {array.dtype} of shape {array.shape}")
        self._pictures += 1
        if self._pictures <= MOST_PICTURES:
            heading = f"{title} {array.dtype} {array.shape}".strip()
            self._notify({"shown": draw_array(array) | {"title": heading}})
        elif self._pictures == MOST_PICTURES + 1:
            self.write(f"[no more than {MOST_PICTURES} arrays are shown]\n")

    def display(self, value: Any) -> None:
        """Show the value of the code's last line."""
        if isinstance(value, pyconv.Tensor):
            value = value.numpy()
        is_real_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        if is_real_array and value.size > LARGEST_PRINTED_ARRAY:
            self.show(value)
        elif value is not None:
            self.write(f"{value!r}\n")


async def run(workspace: Workspace, settings: Settings) -> Reply:
    """Run the code afresh, with `np`, `pyconv`, `show` and `photo` defined and `await` allowed."""
    from pyodide.code import eval_code_async

    code = settings["code"]
    output = Output(workspace.notify)
    photo = read_image(workspace.files["photo"][0])[..., :3].transpose(2, 0, 1)
    names = {"__name__": "__main__", "np": np, "pyconv": pyconv, "show": output.show}
    if "photo" in code:  # a large photo takes a while to convert
        names["photo"] = np.ascontiguousarray(photo) / np.float32(255)
    linecache.cache[FILE_NAME] = (len(code), None, code.splitlines(keepends=True), FILE_NAME)
    await workspace.report("Running")
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            output.display(await eval_code_async(code, names, filename=FILE_NAME))
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != FILE_NAME:
            frames = frames.tb_next
        return {"traceback": "".join(traceback.format_exception(type(error), error, frames))}
    return {}
