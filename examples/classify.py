"""Name what a photo shows, with the network that export_resnet18.py writes.

    pip install pillow
    python examples/classify.py resnet18.onnx photo.jpg

`classify` runs unchanged in Pyodide, where it uses the GPU.
"""

import sys
from pathlib import Path

import numpy as np

import pyconv as ort

MEAN = np.array([0.485, 0.456, 0.406])
DEVIATION = np.array([0.229, 0.224, 0.225])


def classify(
    session: ort.InferenceSession, pixels: np.ndarray, labels: list[str]
) -> list[tuple[str, float]]:
    """The five likeliest labels for `(224, 224, 3)` RGB bytes, with their probabilities."""
    image = ((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)
    (logits,) = session.run(None, {session.get_inputs()[0].name: image[None]})
    odds = np.exp(logits[0] - logits.max())
    return [(labels[index], float(odds[index] / odds.sum())) for index in np.argsort(-odds)[:5]]


def read_photo(path: str) -> np.ndarray:
    """The middle of a photo, upright, as `(224, 224, 3)` bytes."""
    from PIL import Image, ImageOps

    with Image.open(path) as photo:
        return np.asarray(ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (224, 224)))


def main(model: str, photo: str) -> None:
    labels = Path(model).with_suffix(".txt").read_text(encoding="utf-8-sig").splitlines()
    for label, probability in classify(ort.InferenceSession(model), read_photo(photo), labels):
        print(f"{probability:6.1%}  {label}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
