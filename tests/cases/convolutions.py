"""Convolution cases, seeded random ones among them, and how a batch of them is run and checked."""

import math
from dataclasses import dataclass, field

import numpy as np

import pyconv
from tests.cases.oracle import TOLERANCE, assert_close, convolve, convolve_transposed, noise

ALGORITHMS = ("auto", "direct", "indexmap", "im2col")
MOST_PRODUCTS = 3_000_000


@dataclass
class Case:
    """One call of `conv` or `conv_transpose`. x is kept channels first."""

    x: np.ndarray
    weight: np.ndarray
    bias: np.ndarray | None = None
    arguments: dict = field(default_factory=dict)
    transposed: bool = False
    channels_last: bool = False
    relu: bool = False

    def __repr__(self):
        flags = [name for name in ("transposed", "channels_last", "relu") if getattr(self, name)]
        return f"x {self.x.shape}, weight {self.weight.shape}, {self.arguments} {' '.join(flags)}"

    def compute(self, resident=False, **options):
        """pyconv's result, channels first; with `resident`, by way of Tensors."""
        function = pyconv.conv_transpose if self.transposed else pyconv.conv
        if self.relu:
            options["activation"] = "relu"
        x = np.moveaxis(self.x, 1, -1) if self.channels_last else self.x
        y = function(
            pyconv.to_gpu(x) if resident else x,
            self.weight,
            self.bias,
            channels_last=self.channels_last,
            **self.arguments,
            **options,
        )
        y = y.numpy() if resident else y
        return np.moveaxis(y, -1, 1) if self.channels_last else y

    def expected(self):
        function = convolve_transposed if self.transposed else convolve
        y = function(self.x, self.weight, self.bias, **self.arguments)
        return np.maximum(y, 0) if self.relu else y


def make_case(x_shape, weight_shape, *, seed=0, transposed=False, **arguments):
    """A case of these shapes, filled with noise."""
    flags = {name: arguments.pop(name, False) for name in ("channels_last", "relu")}
    filters = weight_shape[1] * arguments.get("groups", 1) if transposed else weight_shape[0]
    arrays = noise([seed, 0], *x_shape), noise([seed, 1], *weight_shape), noise([seed, 2], filters)
    return Case(*arrays, arguments, transposed, **flags)


def random_case(seed, transposed=False):
    """A geometry of rank 1 to 3. Most numbers are small, and each is sometimes large."""
    random = np.random.default_rng([seed, transposed])
    rank = 1 + seed % 3

    def number(usual, rare):
        return int(random.integers(1, (rare if random.random() < 0.2 else usual) + 1))

    def per_axis(usual, rare):
        return [number(usual, rare) for _ in range(rank)]

    while True:
        groups, channels, filters = _random_channels(random, number)
        size = [*per_axis(9, 20)[1:], number(20, 300 if rank == 1 else 70)]
        kernel, stride = per_axis(3, (33, 9, 5)[rank - 1]), per_axis(2, 5)
        dilation = per_axis(1, 6)
        if random.random() < 0.3:  # the shapes of real networks, which get kernels of their own
            kernel = [int(random.choice([1, 3, 3, 5]))] * rank
            stride, dilation = [number(1, 3)] * rank, [1] * rank
        pairs = [(number(3, 14) - 1, number(3, 14) - 1) for _ in range(rank)]
        paddings = [0, 1, [pair[0] for pair in pairs], pairs, pairs, "valid", "same", "same_lower"]
        paddings.append("same" if transposed else "causal")
        padding = paddings[random.integers(len(paddings))]
        arguments = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        if transposed:
            limits = np.maximum(stride, dilation)
            arguments["output_padding"] = random.integers(limits).tolist()
        batch = number(2, 7)
        positions = batch * math.prod(size) * (math.prod(stride) if transposed else 1)
        if positions * groups * channels * filters * math.prod(kernel) > MOST_PRODUCTS:
            continue
        lead = (groups * channels, filters) if transposed else (groups * filters, channels)
        case = make_case(
            (batch, groups * channels, *size),
            (*lead, *kernel),
            seed=seed,
            transposed=transposed,
            channels_last=random.random() < 0.25,
            relu=random.random() < 0.2,
            **arguments,
        )
        if random.random() < 0.2:
            case.bias = None
        if _fits(padding, size, kernel, arguments, transposed):
            return case


def _random_channels(random, number):
    """Groups, and the channels and filters of each: dense, wide, depthwise or grouped."""
    match random.integers(6):
        case 0 | 1:
            return 1, number(9, 70), number(9, 70)
        case 2:
            return 1, 4 * number(8, 24), 4 * number(8, 24)
        case 3:
            return number(12, 70), 1, number(1, 6)
        case 4:
            return number(4, 9), 4 * number(2, 4), 4 * number(2, 4)
    return number(4, 9), number(7, 13), number(7, 13)


def _fits(padding, size, kernel, arguments, transposed):
    """Whether there is at least one output."""
    if padding in ("same", "same_lower", "causal"):
        return True
    pads = np.array(0 if padding == "valid" else padding)
    total = pads.sum(axis=1) if pads.ndim == 2 else 2 * pads
    size, span = np.array(size), (np.array(kernel) - 1) * arguments["dilation"] + 1
    if transposed:
        return ((size - 1) * arguments["stride"] + span + arguments["output_padding"] > total).all()
    return (size + total >= span).all()


def compute_twice(cases, **options):
    """Each case's result, or its error as text. The second run must repeat the first exactly."""
    import traceback

    results = []
    for case in cases:
        try:
            draws = pyconv.device_info()["draws"]
            first = case.compute(**options)
            assert options["backend"] != "webgl" or pyconv.device_info()["draws"] > draws
            assert first.dtype == np.float32
            assert np.array_equal(case.compute(**options), first, equal_nan=True), "second run"
            results.append(first)
        except Exception:
            results.append(traceback.format_exc(limit=-4))
    return results


def check_results(cases, results, expected, tolerance=TOLERANCE):
    """Fail with every case that went wrong, not only the first."""
    failures = []
    for case, result, wanted in zip(cases, results, expected, strict=True):
        try:
            assert not isinstance(result, str), result
            assert_close(result, wanted, tolerance)
        except AssertionError as error:
            failures.append(f"{case}\n{str(error)[:900]}")
    assert not failures, f"{len(failures)} of {len(cases)} failed:\n" + "\n\n".join(failures)


def check_cases(run, cases, tolerance=TOLERANCE, **options):
    """Run the cases twice in one call of `run`, and check them against float64."""
    results = run(compute_twice, cases, **options)
    check_results(cases, results, map(Case.expected, cases), tolerance)
