"""Enlarge a photo of any size with ESPCN, a network that triples 224×224 tiles of brightness.

    pip install pillow
    python examples/super_resolve.py espcn_x3.onnx photo.jpg larger.png

Microsoft's onnxruntime-extensions repository has such a model. `enlarge` runs unchanged in
Pyodide, where it uses the GPU.
"""

import sys

import numpy as np

import pyconv as ort

TILE = 224
SCALE = 3
MARGIN = 5  # how far the network sees; tiles overlap by this much, so that no seam shows


def enlarge(session: ort.InferenceSession, luma: np.ndarray) -> np.ndarray:
    """`(H, W)` brightness from 0 to 1 as `(3H, 3W)`."""
    (height, width), step = luma.shape, TILE - 2 * MARGIN
    padding = [(MARGIN, MARGIN + -size % step) for size in luma.shape]
    padded, name = np.pad(luma, padding, mode="edge"), session.get_inputs()[0].name
    inner = slice(SCALE * MARGIN, -SCALE * MARGIN)

    def enlarge_tile(top: int, left: int) -> np.ndarray:
        (tile,) = session.run(
            None, {name: padded[None, None, top : top + TILE, left : left + TILE]}
        )
        return np.asarray(tile[0, 0, inner, inner])

    tops, lefts = range(0, height, step), range(0, width, step)
    tiles = [[enlarge_tile(top, left) for left in lefts] for top in tops]
    return np.block(tiles)[: SCALE * height, : SCALE * width]


def main(model: str, source: str, destination: str) -> None:
    from PIL import Image, ImageOps

    with Image.open(source) as photo:
        luma, *colours = ImageOps.exif_transpose(photo).convert("RGB").convert("YCbCr").split()
    larger = enlarge(ort.InferenceSession(model), np.asarray(luma) / 255)
    luma = Image.fromarray(np.rint(255 * larger.clip(0, 1)).astype(np.uint8))
    colours = [colour.resize(luma.size, Image.Resampling.BICUBIC) for colour in colours]
    Image.merge("YCbCr", [luma, *colours]).convert("RGB").save(destination)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
