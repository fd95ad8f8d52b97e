"""The Lab view: runs one convolution under every algorithm, on made-up or loaded tensors."""

import dataclasses
import math
from typing import Any

import numpy as np

import pyconv
from pyconv.comparison import Row
from pyconv.core.geometry import make_window, output_size, per_axis
from pyconv.page.feeds import is_unnamed
from pyconv.page.fields import parse_integer, parse_integers, parse_per_axis, parse_window
from pyconv.page.files import FileError, read_arrays
from pyconv.page.workspace import Reply, Settings, Workspace

LARGEST_TENSOR = 2**26
ROLES = {"x": ("x", "input"), "weight": ("weight", "w", "kernel"), "bias": ("bias", "b")}
DEFAULTS = {
    "stride": 1,
    "padding": 0,
    "dilation": 1,
    "groups": 1,
    "activation": None,
    "channels_last": False,
    "precision": "float32",
}


@dataclasses.dataclass(frozen=True)
class Operand:
    """A tensor, and the Python that gives it."""

    array: np.ndarray
    source: str


async def compare(workspace: Workspace, settings: Settings) -> Reply:
    """Time and check every method."""
    arguments: dict[str, Any] = parse_window(settings) | {
        "groups": parse_integer("groups", settings["groups"]),
        "activation": settings["activation"] or None,
        "channels_last": settings["channels_last"],
        "precision": settings["precision"],
    }
    operands = _load_operands(workspace)
    workspace.notify({"loaded": list(operands)})
    _make_missing_operands(operands, settings, arguments["groups"])
    x, weight = operands["x"].array, operands["weight"].array
    size = x.shape[1:-1] if arguments["channels_last"] else x.shape[2:]
    if len(size) == weight.ndim - 2:
        window = make_window(size, weight.shape[2:], **parse_window(settings))
        _check_size("the output", (len(x), len(weight), *output_size(window)))

    def show_progress(fraction: float) -> None:
        workspace.notify({"text": "Timing each method", "fraction": fraction})

    await workspace.report("Timing each method", 0)
    bias = operands["bias"].array if "bias" in operands else None
    comparison = pyconv.compare(x, weight, bias, **arguments, progress=show_progress)
    output = np.asarray(comparison.output)
    workspace.results["lab"] = {"output": output}
    return {
        "rows": [dataclasses.asdict(row) | {"glsl": ""} for row in comparison.rows],
        "shaders": [shader for row in comparison.rows for shader in _split_shaders(row)],
        "shapes": {"x": x.shape, "weight": weight.shape, "output": output.shape},
        "code": _write_call(operands, arguments),
    }


def _load_operands(workspace: Workspace) -> dict[str, Operand]:
    """Read the three slots. An .npz in one may fill others, which their own files then replace."""
    operands = {}
    for position, slot in enumerate(ROLES):
        file = workspace.find_file(slot)
        if file is None:
            continue
        arrays = read_arrays(file)
        names = {role: name for name in arrays for role in ROLES if name.lower() in ROLES[role]}
        if len(arrays) == 1 and slot not in names:
            names = dict.fromkeys([slot], *arrays)
        elif all(map(is_unnamed, arrays)) and len(arrays) <= len(ROLES) - position:
            names = dict(zip(list(ROLES)[position:], arrays, strict=False))
        if slot not in names or (len(names) < min(len(arrays), len(ROLES)) and slot == "x"):
            raise FileError(file, f"holds {list(arrays)}; name the arrays x, weight and bias")
        for role, name in names.items():
            array = arrays[name]
            if role != "bias" and not (3 <= array.ndim <= 5 and array.size):
                raise FileError(
                    file,
                    f"gives {role} the shape {array.shape}, but it needs 3 to 5 axes, none empty: "
                    + ("(batch, channels, *size)" if role == "x" else "(filters, channels, *size)"),
                )
            if role == slot or workspace.find_file(role) is None:
                key = f"[{name!r}]" if name else ""
                operands[role] = Operand(array, f"{role} = np.load({file.name!r}){key}")
    return operands


def _make_missing_operands(operands: dict[str, Operand], settings: Settings, groups: int) -> None:
    last = settings["channels_last"]
    if "x" not in operands:
        operands["x"] = _make_rings(parse_integers("the input shape", settings["shape"]), last)
    x = operands["x"].array
    if "weight" not in operands:
        channels = x.shape[-1 if last else 1]
        if channels % groups:
            raise ValueError(f"groups is {groups}, which does not divide the {channels} channels")
        kernel = per_axis("kernel", parse_per_axis("kernel", settings["kernel"]), x.ndim - 2, 1)
        shape = (parse_integer("filters", settings["filters"]), channels // groups, *kernel)
        _check_size("the weight", shape)
        operands["weight"] = _make_noise("weight", shape, 0, math.prod(shape[1:]) ** -0.5)
        if settings["bias"] and "bias" not in operands:
            operands["bias"] = _make_noise("bias", shape[:1], 1, 0.1)


def _make_rings(shape: tuple[int, ...], channels_last: bool) -> Operand:
    """Make rings that narrow outwards, so that a feature map shows its filter's response."""
    if not 3 <= len(shape) <= 5:
        raise ValueError(
            f"the input shape is {shape}, but needs 3 to 5 numbers: batch, channels and the size"
        )
    _check_size("the input", shape)
    item, *axes = np.indices(shape, sparse=True)
    channel = axes.pop(-1 if channels_last else 0)
    x = np.sin(item + channel + sum(axis**2.0 / axis.size for axis in axes) / 2)
    names = "*axes, channel" if channels_last else "channel, *axes"
    source = (
        f"item, {names} = np.indices({shape}, sparse=True)\n"
        "x = np.sin(item + channel + sum(axis**2.0 / axis.size for axis in axes) / 2)"
    )
    return Operand(x.astype(np.float32), source)


def _make_noise(role: str, shape: tuple[int, ...], seed: int, deviation: float) -> Operand:
    deviation = float(f"{deviation:.2g}")
    array = np.random.default_rng(seed).normal(0, deviation, shape).astype(np.float32)
    return Operand(array, f"{role} = np.random.default_rng({seed}).normal(0, {deviation}, {shape})")


def _check_size(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > LARGEST_TENSOR:
        raise ValueError(
            f"{name} {shape} has {math.prod(shape):,} values; the Lab takes {LARGEST_TENSOR:,}"
        )


def _split_shaders(row: Row) -> list[dict[str, str]]:
    """List a method's shaders, with those that only move data in and out last."""
    kernels = [text.partition("\n") for text in row.glsl.split("// Kernel: ")[1:]]
    kernels.sort(key=lambda kernel: "pack" in kernel[0] or "weight" in kernel[0])
    return [{"title": f"{row.method}: {name}", "glsl": glsl.strip()} for name, _, glsl in kernels]


def _write_call(operands: dict[str, Operand], arguments: dict[str, Any]) -> str:
    roles = [role for role in ROLES if role in operands]
    changed = [f"{name}={value!r}" for name, value in arguments.items() if value != DEFAULTS[name]]
    call = f"y = pyconv.conv{operands['x'].array.ndim - 2}d({', '.join(roles + changed)})"
    lines = ["import numpy as np", "import pyconv", ""]
    return "\n".join([*lines, *(operands[role].source for role in roles), call])
