"""Networks as PyTorch exports them, written once to a cache folder.

    python -m tests.onnx_models.exports FOLDER [NAME ...]

The weights are seeded random numbers, with batch norm calibrated so that no layer fades away.
"""

import sys
from pathlib import Path

IMAGE = (1, 3, 224, 224)
EXPORTERS = ("dynamo", "script")

# These must run with one upload and one readback.
WHOLLY_ON_GPU = {
    "resnet18": IMAGE,
    "resnet50": IMAGE,
    "mobilenet_v2": IMAGE,
    "mobilenet_v3_large": IMAGE,
    "efficientnet_b0": IMAGE,
    "shufflenet_v2_x1_0": IMAGE,
    "unet_2d": (1, 3, 100, 132),
    "unet_3d": (1, 1, 24, 32, 32),
    "convnext_tiny": (1, 3, 96, 96),
    "squeezenet1_1": IMAGE,
    "densenet121": (1, 3, 64, 64),
    "googlenet": (1, 3, 96, 96),
    "lraspp_mobilenet_v3_large": (1, 3, 128, 160),
    "style_transfer": (1, 3, 64, 80),
    "yolo": (1, 3, 96, 128),
    "audio": (1, 1, 4000),
}
WITH_HOST_NODES = {"crnn": (1, 1, 32, 100), "ssdlite320_mobilenet_v3_large": (1, 3, 320, 320)}
SHAPES = WHOLLY_ON_GPU | WITH_HOST_NODES


def exported(folder, name, exporter):
    """The path of an export, which is made if it is not there yet."""
    path = Path(folder) / f"{name}.{exporter}.onnx"
    if not path.exists():
        import torch

        from tests.onnx_models.torch_networks import build

        path.parent.mkdir(parents=True, exist_ok=True)
        network = build(name, SHAPES[name])
        example = (torch.rand(SHAPES[name]),)
        options = {"dynamo": exporter == "dynamo", "input_names": ["x"], "verbose": False}
        torch.onnx.export(network, example, path, **options)
    return path


def combinations():
    """Every (name, exporter) that PyTorch can write."""
    pairs = [(name, exporter) for name in SHAPES for exporter in EXPORTERS]
    return [pair for pair in pairs if pair != ("ssdlite320_mobilenet_v3_large", "dynamo")]


if __name__ == "__main__":
    for name, exporter in combinations():
        if name in (sys.argv[2:] or SHAPES):
            print(exported(sys.argv[1], name, exporter), flush=True)
