"""The scripts in examples/, on a real photo: Stefan van der Walt's cat (CC0), from scikit-image."""

import os
import runpy
import subprocess
import sys
import tempfile
import zlib
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from tests.harness import CACHE, ROOT
from tests.onnx_models.building import assert_agree, oracle

EXAMPLES = ROOT / "examples"


def run_script(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def call_example(source, name, model, *arguments, backend):
    example = {"__name__": "example"}
    exec(source, example)
    return example[name](example["ort"].InferenceSession(model, backend=backend), *arguments)


@pytest.fixture(scope="module")
def photo():
    return str(files("skimage") / "data" / "chelsea.png")


@pytest.fixture(scope="module")
def resnet18():
    """The exported model, which is kept for as long as the script stays the same."""
    script = EXAMPLES / "export_resnet18.py"
    path = CACHE / "examples" / f"resnet18-{zlib.crc32(script.read_bytes()):08x}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            done = run_script(script.name, Path(scratch) / path.name)
            if done.returncode:
                stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
                stop(f"ResNet-18 could not be downloaded and written: {done.stderr[-500:]}")
            for written in (path.with_suffix(".txt"), path):
                (Path(scratch) / written.name).replace(written)
    return path


def test_classify_prints_the_cat(resnet18, photo):
    done = run_script("classify.py", resnet18, photo)
    assert done.returncode == 0, done.stderr
    assert "cat" in done.stdout.splitlines()[0]


def test_resnet18_names_the_cat(run, resnet18, photo):
    example = runpy.run_path(str(EXAMPLES / "classify.py"))
    pixels = example["read_photo"](photo)
    labels = resnet18.with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    source = (EXAMPLES / "classify.py").read_text(encoding="utf-8")
    best = run(call_example, source, "classify", resnet18.read_bytes(), pixels, labels)
    assert {label for label, _ in best[:3]} == {"Egyptian cat", "tabby, tabby cat", "tiger cat"}

    image = ((pixels / 255 - example["MEAN"]) / example["DEVIATION"]).transpose(2, 0, 1)
    odds = np.exp(oracle(str(resnet18), {"image": image[None].astype(np.float32)})[0][0])
    expected = np.sort(odds / odds.sum())[:-6:-1]
    assert_agree([np.float32([probability for _, probability in best])], [expected])


def shrunk(photo):
    """The photo, and a copy of a third its size."""
    from PIL import Image

    with Image.open(photo) as opened:
        large = opened.crop((0, 0, 450, 300))
    return large, large.resize((150, 100), Image.Resampling.BILINEAR)


def error(image, truth):
    return np.mean(np.square(np.asarray(image, float) - np.asarray(truth, float)))


def test_super_resolve_comes_closer_than_bicubic(shared, photo, tmp_path):
    from PIL import Image

    large, small = shrunk(photo)
    small.save(tmp_path / "small.png")
    paths = shared / "models" / "espcn_x3.onnx", tmp_path / "small.png", tmp_path / "large.png"
    done = run_script("super_resolve.py", *paths)
    assert done.returncode == 0, done.stderr
    with Image.open(paths[2]) as result:
        assert error(result, large) < error(small.resize(large.size), large)


def test_enlarged_tiles_leave_no_seam(run, shared, photo):
    luma = np.asarray(shrunk(photo)[0].convert("L"), np.float32)[:200, :300] / 255
    model = (shared / "models" / "espcn_x3.onnx").read_bytes()
    source = (EXAMPLES / "super_resolve.py").read_text(encoding="utf-8")
    larger = run(call_example, source, "enlarge", model, luma)
    assert larger.shape == (600, 900)
    across_the_seam = np.pad(luma[:, 76:], ((0, 24), (0, 0)))
    (expected,) = oracle(model, {"input": across_the_seam[None, None]})
    assert_agree([larger[15:585, 243:885]], [expected[0, 0, 15:585, 15:657]])
