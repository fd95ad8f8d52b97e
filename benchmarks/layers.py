"""The layers that are timed: common and rare ones, a seeded random draw, and a growth series."""

import random
from dataclasses import replace

from benchmarks.workload import Layer

FIXED = (
    Layer("dense-7", (1, 512, 7, 7), 512, 3),
    Layer("dense-14", (1, 256, 14, 14), 256, 3),
    Layer("dense-28", (1, 128, 28, 28), 128, 3),
    Layer("dense-56", (1, 64, 56, 56), 64, 3),
    Layer("dense-128", (1, 32, 128, 128), 32, 3),
    Layer("dense-512", (1, 16, 512, 512), 16, 3),
    Layer("dense-strided", (1, 64, 56, 56), 128, 3, stride=2),
    Layer("dense-batch", (16, 32, 28, 28), 32, 3),
    Layer("dense-odd", (1, 37, 45, 51), 53, 3),
    Layer("pointwise-56", (1, 256, 56, 56), 64, 1),
    Layer("pointwise-14", (1, 96, 14, 14), 576, 1),
    Layer("pointwise-batch", (16, 64, 14, 14), 128, 1),
    Layer("depthwise-3", (1, 144, 56, 56), 144, 3, groups=144),
    Layer("depthwise-3-strided", (1, 96, 112, 112), 96, 3, stride=2, groups=96),
    Layer("depthwise-5", (1, 240, 28, 28), 240, 5, groups=240),
    Layer("stem-rgb-7", (1, 3, 224, 224), 64, 7, stride=2),
    Layer("stem-rgb-3", (1, 3, 224, 224), 32, 3, stride=2),
    Layer("stem-grey", (1, 1, 256, 256), 16, 5, stride=2),
    Layer("grouped", (1, 128, 28, 28), 128, 3, groups=4),
    Layer("dilated", (1, 64, 65, 65), 64, 3, dilation=4),
    Layer("audio", (1, 32, 16000), 32, 9),
    Layer("volume", (1, 8, 32, 32, 32), 16, 3),
    Layer("transposed", (1, 64, 32, 32), 32, 4, stride=2, transposed=True),
    Layer("filter-4k", (1, 1, 2160, 3840), 1, 3),
)

# Shapes at the edges of real networks: where a kernel that suits the common ones may not.
RARE = (
    Layer("patch-4", (1, 3, 224, 224), 96, 4, stride=4),
    Layer("patch-16", (1, 3, 224, 224), 384, 16, stride=16),
    Layer("stem-11", (1, 3, 224, 224), 64, 11, stride=4),
    Layer("merge-2", (1, 96, 56, 56), 192, 2, stride=2),
    Layer("depthwise-7", (1, 96, 56, 56), 96, 7, groups=96),
    Layer("depthwise-31", (1, 64, 28, 28), 64, 31, groups=64),
    Layer("depthwise-3-small", (1, 960, 7, 7), 960, 3, groups=960),
    Layer("depthwise-7-small", (1, 768, 7, 7), 768, 7, groups=768),
    Layer("depthwise-dilated", (1, 320, 33, 33), 320, 3, dilation=12, groups=320),
    Layer("depthwise-multiplier", (1, 32, 112, 112), 128, 3, groups=32),
    Layer("blur-15", (1, 3, 512, 512), 3, 15, groups=3),
    Layer("blur-33", (1, 1, 256, 256), 1, 33),
    Layer("head-rgb", (1, 32, 128, 128), 3, 9),
    Layer("head-mask", (1, 64, 256, 256), 1, 1),
    Layer("head-classes", (1, 2048, 1, 1), 1000, 1),
    Layer("head-batch", (64, 512, 1, 1), 512, 1),
    Layer("image-2", (1, 512, 2, 2), 512, 3),
    Layer("image-4-batch", (32, 64, 4, 4), 64, 3),
    Layer("image-narrow", (1, 32, 2000, 3), 32, 3),
    Layer("pointwise-7", (1, 1024, 7, 7), 2048, 1),
    Layer("pointwise-112", (1, 16, 112, 112), 96, 1),
    Layer("groups-of-2", (1, 64, 56, 56), 64, 3, groups=32),
    Layer("groups-of-50", (1, 150, 28, 28), 150, 1, groups=3),
    Layer("dilated-18", (1, 256, 33, 33), 64, 3, dilation=18),
    Layer("audio-stem", (1, 1, 48000), 128, 10, stride=5),
    Layer("audio-spectrum", (1, 1, 48000), 258, 256, stride=128),
    Layer("audio-filter", (1, 1, 200000), 1, 255),
    Layer("audio-dilated", (1, 32, 16000), 64, 2, dilation=512),
    Layer("video-stem", (1, 3, 8, 56, 56), 32, 7, stride=2),
    Layer("volume-4", (1, 128, 4, 4, 4), 128, 3),
    Layer("transposed-2", (1, 128, 32, 32), 64, 2, stride=2, transposed=True),
    Layer("transposed-3", (1, 64, 56, 56), 32, 3, stride=2, transposed=True),
    Layer("transposed-16", (1, 21, 32, 32), 21, 16, stride=8, transposed=True),
    Layer("transposed-small", (1, 512, 4, 4), 256, 4, stride=2, transposed=True),
)

# The four layers that the first kernel was tuned on; the first three carry a target of their own.
REFERENCE_3X3 = ("dense-56", "dense-14", "dense-128")
ALGORITHM_CASES = (*REFERENCE_3X3, "pointwise-56", "depthwise-3", "stem-rgb-7", "grouped")

GROWTH = 10
GROWTH_BASE = Layer("growth-base", (1, 32, 48, 48), 32, 3)
GROWN = (
    replace(GROWTH_BASE, name="growth-pixels", shape=(1, 32, 96, 240)),
    replace(GROWTH_BASE, name="growth-batch", shape=(10, 32, 48, 48)),
    replace(GROWTH_BASE, name="growth-channels", shape=(1, 320, 48, 48)),
    replace(GROWTH_BASE, name="growth-filters", filters=320),
)

RANDOM_COUNT = 6
RANDOM_FLOPS = range(20_000_000, 400_000_000)
RANDOM_ELEMENTS = 2_000_000


def draw_layers(seed: int) -> list[Layer]:
    """Shapes that nobody tuned to, with about as much work as one layer of a real network."""
    generator = random.Random(seed)
    layers: list[Layer] = []
    while len(layers) < RANDOM_COUNT:
        layer = _draw_layer(generator, f"random-{len(layers) + 1}")
        if layer.flops in RANDOM_FLOPS and layer.elements <= RANDOM_ELEMENTS:
            layers.append(layer)
    return layers


def fits_software(layer: Layer) -> bool:
    """Whether the slowest peer gets through the layer in a few seconds on a software renderer."""
    return layer.flops < 400_000_000 and layer.elements < 4_000_000


def _draw_layer(generator: random.Random, name: str) -> Layer:
    rank = generator.choice((1, 2, 2, 2, 2, 3))
    low, high = {1: (500, 20000), 2: (7, 160), 3: (6, 40)}[rank]
    sizes = [generator.randint(low, high) for _ in range(rank)]
    channels, filters = (round(2 ** generator.uniform(1, 8)) for _ in range(2))
    groups = 1
    if rank < 3 and generator.random() < 0.3:
        groups = filters = channels
    kernel = generator.choice((1, 3, 3, 3, 5, 7))
    stride, dilation = generator.choice(((1, 1), (1, 1), (2, 1), (1, 2) if kernel > 1 else (1, 1)))
    batch = generator.choice((1, 1, 2, 3))
    return Layer(name, (batch, channels, *sizes), filters, kernel, stride, dilation, groups)
