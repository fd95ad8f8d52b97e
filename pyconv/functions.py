"""The functions: convolution, transposed convolution and the matrix product."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack, cast

import numpy as np

from pyconv.core import compose
from pyconv.core.activations import ActivationLike, make_activation
from pyconv.core.geometry import Padding, PerAxis, Shape, make_window, whole_number
from pyconv.core.graph import Graph, apply, constant, placeholder
from pyconv.core.operations import ALGORITHMS, Conv
from pyconv.runtime import Program, Step, Tensor, as_operand
from pyconv.runtime.backend import check_choice, check_size
from pyconv.runtime.program import identity

_Function = TypeVar("_Function", bound=Callable[..., Any])
Prepared: TypeAlias = tuple[Program, list[np.ndarray | Tensor]]  # and the inputs to run it on

PROGRAMS_KEPT = 256
_programs: OrderedDict[str, Program] = OrderedDict()


class Options(TypedDict, total=False):
    """The keyword arguments of `conv`."""

    activation: ActivationLike
    channels_last: bool
    algorithm: str
    backend: str
    precision: str


def conv_graph(
    x: Shape,
    weight: Shape,
    bias: Shape | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    activation: ActivationLike = None,
    channels_last: bool = False,
    algorithm: str = "auto",
    output_padding: PerAxis | None = None,
    rank: int | None = None,
) -> Graph:
    """Check a convolution's arguments and describe it. The inputs are x, weight and any bias.

    An `output_padding` makes it transposed. A fixed `rank` also admits an unbatched x.
    """
    ranks = (3, 4, 5) if rank is None else (rank + 1, rank + 2)
    if len(x) not in ranks:
        axes = "1 to 3 spatial axes" if rank is None else f"{rank} spatial, N optional"
        form = "(N, *spatial, C)" if channels_last else "(N, C, *spatial)"
        raise ValueError(f"x has shape {x}; it must be {form} with {axes}")
    batched = rank is None or len(x) == rank + 2
    if len(weight) != len(x) + (not batched):
        raise ValueError(
            f"weight has shape {weight}; x of shape {x} needs a weight of {len(x) + (not batched)} "
            "axes: two of channels, then the kernel's"
        )
    _check_flags(channels_last=channels_last)
    if 0 in weight:
        raise ValueError(f"weight has shape {weight}; it must not be empty")
    inputs = [placeholder(x, "x"), placeholder(weight, "weight")]
    source = inputs[0] if batched else compose.reshape(inputs[0], (1, *x))
    source = compose.to_channels_first(source) if channels_last else source
    window = make_window(
        source.shape[2:],
        weight[2:],
        stride,
        padding,
        dilation,
        transposed=output_padding is not None,
        output_padding=0 if output_padding is None else output_padding,
    )
    operation = Conv(
        window,
        whole_number("groups", groups, 1),
        make_activation(activation),
        check_choice("algorithm", algorithm, ALGORITHMS),
    )
    if bias is None:
        filters = (operation.filters(weight),)
        operation.shape(source.shape, weight, filters)  # before `groups` sizes an array
        shift = constant(np.zeros(filters, np.float32))
    else:
        inputs.append(shift := placeholder(bias, "bias"))
    y = apply(operation, source, inputs[1], shift, name="conv")
    check_size(y.shape, "the output")
    y = compose.to_channels_last(y) if channels_last else y
    return Graph(tuple(inputs), (y if batched else compose.reshape(y, y.shape[1:]),))


def _check_flags(**flags: object) -> None:
    for name, flag in flags.items():
        if not isinstance(flag, int | np.integer | np.bool_) or flag not in (0, 1):
            raise TypeError(f"{name} must be True or False, not {flag!r}")


def _gemm_graph(
    a: Shape,
    b: Shape,
    c: Shape | None,
    alpha: float,
    beta: float,
    trans_a: bool,
    trans_b: bool,
    activation: ActivationLike,
) -> Graph:
    for name, number in (("alpha", alpha), ("beta", beta)):
        if not isinstance(number, int | float | np.integer | np.floating):
            raise TypeError(f"{name} must be a real number, not {number!r}")
    _check_flags(trans_a=trans_a, trans_b=trans_b)
    inputs = [placeholder(a, "a"), placeholder(b, "b")]
    factors = []
    for value, transposed in zip(inputs, (trans_a, trans_b), strict=True):
        if len(value.shape) != 2:
            raise ValueError(f"{value.name} has shape {value.shape}; it must be a matrix")
        factors.append(compose.transpose(value, (1, 0)) if transposed else value)
    left, right = factors
    if left.shape[1] != right.shape[0]:
        raise ValueError(
            f"a of shape {a} (trans_a={trans_a}) has {left.shape[1]} columns, "
            f"but b of shape {b} (trans_b={trans_b}) has {right.shape[0]} rows"
        )
    addend = None
    if c is not None:
        shape = (left.shape[0], right.shape[1])
        if len(c) > 2 or any(n not in (1, m) for n, m in zip(c[::-1], shape[::-1], strict=False)):
            raise ValueError(f"c has shape {c}; it must broadcast to the product's {shape}")
        inputs.append(addend := placeholder(c, "c"))
    scales = {"alpha": float(alpha), "beta": float(beta)}
    y = compose.matmul(
        left, right, addend, **scales, activation=make_activation(activation), name="gemm"
    )
    return Graph(tuple(inputs), (y,))


def _prepare(
    describe: Callable[..., Graph],
    names: tuple[str, str, str],
    given: tuple[Any, Any, Any],
    settings: tuple[Any, ...],
    backend: str,
    precision: str,
) -> Prepared:
    """The cached program for two operands, an optional third and the settings; and the operands."""
    operands = [as_operand(names[0], given[0]), as_operand(names[1], given[1])]
    shapes = [operands[0].shape, operands[1].shape, None]
    if given[2] is not None:
        operands.append(as_operand(names[2], given[2]))
        shapes[2] = operands[2].shape
    key = repr((names[0], shapes, settings, backend, precision))  # tells 2 from 2.0, takes lists
    program = _programs.get(key)
    if program is None:
        program = _programs[key] = Program(describe(*shapes, *settings), backend, precision)
        if len(_programs) > PROGRAMS_KEPT:
            _programs.popitem(last=False)
    else:
        _programs.move_to_end(key)
    return program, operands


def prepare_conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    output_padding: PerAxis | None = None,
    rank: int | None = None,
    /,
    *,
    activation: ActivationLike = None,
    channels_last: bool = False,
    algorithm: str = "auto",
    backend: str = "auto",
    precision: str = "float32",
) -> Prepared:
    """The program of a convolution, and the inputs to run it on."""
    geometry = stride, padding, dilation, groups
    settings = *geometry, activation, channels_last, algorithm, output_padding, rank
    names = ("x", "weight", "bias")
    return _prepare(conv_graph, names, (x, weight, bias), settings, backend, precision)


def _run(prepared: Prepared) -> Any:
    """The result, which stays on the GPU if the first operand is there."""
    program, operands = prepared
    return program.run(operands, isinstance(operands[0], Tensor))[0]


def conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: ActivationLike = None,
    channels_last: bool = False,
    algorithm: str = "auto",
    backend: str = "auto",
    precision: str = "float32",
) -> Any:
    """Convolve (cross-correlate, as PyTorch does) over one to three spatial axes.

    `x` is `(N, C, *spatial)`, or `(N, *spatial, C)` with `channels_last`; `weight` is
    `(M, C / groups, *kernel)` and `bias` is `(M,)`. The result has M channels, and is a `Tensor` if
    `x` is one and a float32 array otherwise.

    >>> conv([[[1, 2, 3, 4]]], [[[1, 1]]], padding="causal").tolist()
    [[[1.0, 3.0, 5.0, 7.0]]]
    """
    prepared = prepare_conv(
        x,
        weight,
        bias,
        stride,
        padding,
        dilation,
        groups,
        activation=activation,
        channels_last=channels_last,
        algorithm=algorithm,
        backend=backend,
        precision=precision,
    )
    return _run(prepared)


def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    **options: Unpack[Options],
) -> Any:
    """The transposed convolution. `weight` is `(C, M / groups, *kernel)`; the rest is as in `conv`.

    >>> conv_transpose([[[1, 2]]], [[[1, 10]]], stride=2).tolist()
    [[[1.0, 10.0, 2.0, 20.0]]]
    """
    geometry = stride, padding, dilation, groups, 0 if output_padding is None else output_padding
    return _run(prepare_conv(x, weight, bias, *geometry, **options))


def _conv_of_rank(rank: int) -> Any:
    def fixed(
        x: Any,
        weight: Any,
        bias: Any = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        **options: Unpack[Options],
    ) -> Any:
        geometry = stride, padding, dilation, groups
        return _run(prepare_conv(x, weight, bias, *geometry, None, rank, **options))

    return fixed


def _transpose_of_rank(rank: int) -> Any:
    def fixed(
        x: Any,
        weight: Any,
        bias: Any = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
        **options: Unpack[Options],
    ) -> Any:
        geometry = (
            stride,
            padding,
            dilation,
            groups,
            0 if output_padding is None else output_padding,
        )
        return _run(prepare_conv(x, weight, bias, *geometry, rank, **options))

    return fixed


def _of_rank(general: _Function, rank: int) -> _Function:
    """`conv` or `conv_transpose` with its rank fixed."""
    family = general.__name__
    function = (_conv_of_rank if family == "conv" else _transpose_of_rank)(rank)
    function.__name__ = function.__qualname__ = name = f"{family}{rank}d"
    function.__doc__ = f"""`{family}` over {rank} spatial axes; `x` may leave out its batch axis.

    >>> {name}(np.ones({(2, *[5] * rank)}), np.ones({(2, 2, *[3] * rank)})).shape
    {(2, *[3 if family == "conv" else 7] * rank)}
    """
    return cast(_Function, function)


conv1d = _of_rank(conv, 1)
conv2d = _of_rank(conv, 2)
conv3d = _of_rank(conv, 3)
conv_transpose1d = _of_rank(conv_transpose, 1)
conv_transpose2d = _of_rank(conv_transpose, 2)
conv_transpose3d = _of_rank(conv_transpose, 3)


def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: bool = False,
    trans_b: bool = False,
    activation: ActivationLike = None,
    backend: str = "auto",
    precision: str = "float32",
) -> Any:
    """`alpha * op(a) @ op(b) + beta * c`, where `op` transposes if asked and `c` broadcasts.

    The result is a `Tensor` if `a` is one.

    >>> gemm([[1, 2]], [[3, 4]], [100], trans_b=True).tolist()
    [[111.0]]
    """
    settings = alpha, beta, trans_a, trans_b, activation
    return _run(_prepare(_gemm_graph, ("a", "b", "c"), (a, b, c), settings, backend, precision))


def explain(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    **options: Unpack[Options],
) -> list[Step]:
    """The steps that `conv` takes for these arguments; each draw has its shader in `.glsl`.

    >>> [step.kind for step in explain(np.ones((1, 1, 9)), np.ones((1, 1, 3)), backend="numpy")]
    ['numpy']
    """
    program, operands = prepare_conv(x, weight, bias, stride, padding, dilation, groups, **options)
    return program.explain(operands, isinstance(x, Tensor))


def to_gpu(array: Any, *, channels_last: bool = False) -> Tensor:
    """Copy an array to the GPU. `channels_last` only saves a pass for `(N, *spatial, C)` data.

    >>> conv(to_gpu(np.ones((1, 1, 4))), np.ones((1, 1, 3))).numpy().tolist()
    [[[3.0, 3.0]]]
    """
    operand = as_operand("array", array)
    if isinstance(operand, Tensor):
        return operand
    program = identity(operand.shape, bool(channels_last) and operand.ndim > 2)
    tensor: Tensor = program.run([operand], True)[0]
    return tensor
