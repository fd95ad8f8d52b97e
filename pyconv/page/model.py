"""The Model view: opens an ONNX file, feeds it a photo or arrays, and times its steps."""

import functools
import tempfile
import time
from pathlib import Path

import numpy as np

import pyconv
from pyconv.page.feeds import find_image_input, match_inputs, prepare_image
from pyconv.page.fields import parse_integers
from pyconv.page.files import File, FileError, read_arrays, read_image
from pyconv.page.pictures import draw_image
from pyconv.page.workspace import Reply, Settings, Workspace

LARGEST_SIDE = 8192


async def describe(workspace: Workspace, settings: Settings) -> Reply:
    """Open the model, and list its inputs and outputs."""
    await workspace.report("Reading the model")
    session = _find_session(workspace, settings)
    ports = {"Input": session.get_inputs(), "Output": session.get_outputs()}
    tensors = [
        {
            "role": role,
            "name": port.name,
            "type": port.type.removeprefix("tensor(").removesuffix(")"),
            "shape": port.shape,
        }
        for role in ports
        for port in ports[role]
    ]
    return {"name": _find_graph_file(workspace.files["model"]).name, "tensors": tensors}


async def run(workspace: Workspace, settings: Settings) -> Reply:
    """Run the model, and keep its outputs for `results` to show."""
    session = _find_session(workspace, settings)
    await workspace.report("Preparing the input")
    feed, reply = _make_feed(workspace, settings, session)

    def show_progress(fraction: float) -> None:
        workspace.notify({"text": "Running the model", "fraction": fraction})

    await workspace.report("Running the model")
    started = time.perf_counter()
    arrays = await session.run_async(None, feed, progress=show_progress)
    milliseconds = (time.perf_counter() - started) * 1000
    names = [port.name for port in session.get_outputs()]
    workspace.results["model"] = dict(zip(names, map(np.asarray, arrays), strict=True))
    return reply | {"names": names, "milliseconds": milliseconds}


async def profile(workspace: Workspace, settings: Settings) -> Reply:
    """Time each step of the run."""
    session = _find_session(workspace, settings)
    await workspace.report("Timing each step")
    feed, _ = _make_feed(workspace, settings, session)
    steps = [
        {
            "kind": step.kind,
            "kernel": step.kernel,
            "nodes": step.name,
            "shape": step.shape,
            "milliseconds": step.ms or 0.0,
        }
        for step in session.profile(feed)
    ]
    return {"steps": steps}


def _find_session(workspace: Workspace, settings: Settings) -> pyconv.InferenceSession:
    return _open_session(tuple(workspace.files["model"]), settings["precision"])


def _find_graph_file(files: list[File]) -> File:
    graphs = [file for file in files if file.name.lower().endswith(".onnx")] or files
    if len(graphs) > 1:
        raise FileError(graphs[1], "is a second model; give one .onnx file and its external data")
    return graphs[0]


@functools.lru_cache(maxsize=1)
def _open_session(files: tuple[File, ...], precision: str) -> pyconv.InferenceSession:
    """Lay the files out in a folder, where the model finds its external data."""
    graph = _find_graph_file(list(files))
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            Path(folder, Path(file.name).name).write_bytes(file.data)
        path = Path(folder, Path(graph.name).name)
        try:
            return pyconv.InferenceSession(path, precision=precision)
        except (pyconv.ModelError, MemoryError) as error:
            cause = str(error).removeprefix(f"cannot load {path}: ").replace(f"{folder}/", "")
            raise FileError(graph, f"cannot be loaded: {cause}") from error


def _make_feed(
    workspace: Workspace, settings: Settings, session: pyconv.InferenceSession
) -> tuple[dict[str, np.ndarray], Reply]:
    """Return the feed, and for a photo its `preview` and the `layout` that it was given."""
    file = workspace.files["input"][0]
    inputs = session.get_inputs()
    if not inputs:
        return {}, {"layout": {}}
    if file.size is None:
        return match_inputs(inputs, [read_arrays(file)]), {"layout": {}}

    wanted = find_image_input(inputs[0].shape) if len(inputs) == 1 else None
    if wanted is None:
        expected = " and ".join(f"{port.name!r} of shape {port.shape}" for port in inputs)
        suffix = ".npy" if len(inputs) == 1 else ".npz"
        raise ValueError(f"this model takes {expected}, not a photo; give it a {suffix} file")
    if settings["size"].strip():
        sizes = parse_integers("the size", settings["size"])
        if len(sizes) > 2 or max(sizes) > LARGEST_SIDE:
            raise ValueError(
                f"the size is “{settings['size']}”, but takes a height and a width, "
                f"each up to {LARGEST_SIDE}"
            )
        wanted = wanted._replace(height=wanted.height or sizes[0], width=wanted.width or sizes[-1])
    x = prepare_image(
        read_image(file),
        wanted,
        scaling=settings["scaling"],
        crop=settings["fit"] == "crop",
        bgr=settings["bgr"],
        invert=settings["invert"],
    )
    image = x[0] if wanted.channels_last else x[0].transpose(1, 2, 0)
    preview = draw_image(image[..., ::-1] if settings["bgr"] else image)
    return {inputs[0].name: x}, {
        "preview": preview | {"caption": f"{file.name}, as {x.shape}"},
        "layout": {"channels_last": wanted.channels_last, "bgr": settings["bgr"]},
    }
