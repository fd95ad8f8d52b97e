"""The page's Python on the desktop: strips, the Lab's call and files, and photos as inputs."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import pyconv
from pyconv.page import filtering
from pyconv.page.feeds import find_image_input, match_inputs, prepare_image
from pyconv.page.pictures import draw_array
from pyconv.page.workspace import Workspace
from tests.page.driving import make_array_file

WINDOW = {"stride": "1", "dilation": "1", "padding": "same", "activation": ""}
LAB = WINDOW | {"shape": "1, 2, 6, 6", "filters": "3", "kernel": "3", "groups": "1", "bias": True}
LAB |= {"channels_last": False, "precision": "float32"}


def ask(workspace, action, settings):
    return asyncio.run(workspace.handle(action, settings))


def to_pixels(picture):
    return np.frombuffer(picture["pixels"], np.uint8).reshape(picture["height"], -1, 4)


@pytest.fixture
def workspace():
    return Workspace(lambda event: None)


@pytest.mark.parametrize("seed", range(30))
def test_strips_join_without_seams(workspace, monkeypatch, seed):
    monkeypatch.setattr(filtering, "STRIP_PIXELS", 60)
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (23, 17, 4), np.uint8)
    kernel = rng.normal(0.1, 0.2, rng.integers(1, 6, 2))
    stride, dilation = rng.integers(1, 4, 2).tolist()
    padding = ["same", "valid", "causal", 1, 15][seed % 5]
    window = {"stride": stride, "dilation": dilation, "padding": padding}
    workspace.store("photo", [{"name": "noise", "data": pixels.tobytes(), "size": (23, 17)}])
    settings = WINDOW | {name: str(value) for name, value in window.items()}
    settings |= {"cells": kernel.astype(str).tolist(), "normalise": False, "grey": True}

    shown = to_pixels(ask(workspace, "filtering.apply", settings)["result"]["image"])

    planes = pixels[..., :3].transpose(2, 0, 1)[:, None]
    whole = pyconv.conv2d(planes, kernel[None, None], [127.5], **window)[:, 0].transpose(1, 2, 0)
    np.testing.assert_allclose(shown[..., :3], whole.clip(0, 255), atol=0.501)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"shape": "2, 4, 30", "groups": "2", "filters": "6", "padding": "causal", "bias": False},
        {"shape": "1 5 6 7 2", "channels_last": True, "kernel": "1, 2, 3", "activation": "gelu"},
    ],
)
def test_the_call_to_copy_gives_the_labs_output(workspace, changes):
    names = {}
    exec(ask(workspace, "lab.compare", LAB | changes)["result"]["code"], names)
    np.testing.assert_allclose(workspace.results["lab"]["output"], names["y"], atol=1e-6)


def store_arrays(workspace, slot, *file, **named):
    made = make_array_file(*file, **named)
    workspace.store(slot, [{"name": made["name"], "data": made["buffer"]}])


def test_lab_takes_an_npz_by_name_or_in_order(workspace):
    x, weight, bias = np.ones((1, 1, 4)), np.full((1, 1, 1), 2), np.array([3])
    for arrays, named in [((x, weight, bias), {}), ((), {"b": bias, "W": weight, "input": x})]:
        store_arrays(workspace, "x", "all.npz", *arrays, **named)
        assert "result" in ask(workspace, "lab.compare", LAB)
        assert workspace.results["lab"]["output"].tolist() == [[[5] * 4]]
    store_arrays(workspace, "x", "all.npz", x=x, filters=weight)
    reply = ask(workspace, "lab.compare", LAB)
    assert "name the arrays x, weight and bias" in reply["error"]
    assert reply["refused"] == ["x"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shape": "64, 64"}, "3 to 5 numbers"),
        ({"shape": "1, 1, 99999, 99999"}, "the input (1, 1, 99999, 99999) has"),
        ({"padding": "9000"}, "the output (1, 3, 18004, 18004) has"),
        ({"groups": "4"}, "does not divide the 2 channels"),
    ],
)
def test_lab_names_a_bad_setting(workspace, changes, cause):
    assert cause in ask(workspace, "lab.compare", LAB | changes)["error"]


@pytest.mark.parametrize("size", [(224, 224), (28, 60), (500, 700)])
def test_photos_are_resized_as_pillow_does(open_photo, size):
    photo = open_photo("chelsea.png")
    wanted = find_image_input(["batch", *size, 3])
    x = prepare_image(np.asarray(photo.convert("RGBA")), wanted, scaling="bytes")
    expected = np.asarray(photo.resize(size[::-1], Image.Resampling.BILINEAR))
    np.testing.assert_allclose(x[0], expected, atol=1.01)


def test_scaling_colour_order_and_transparency():
    pixels = np.array([[[255, 0, 51, 255], [0, 0, 0, 0]]], np.uint8)
    colour, grey = find_image_input([1, 3, "h", "w"]), find_image_input([1, 1, None, None])
    x = prepare_image(pixels, colour, scaling="imagenet", bgr=True)
    expected = (np.array([[1, 0, 0.2], [1, 1, 1]]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(x[0, ::-1, 0].T, expected, atol=1e-5)
    x = prepare_image(pixels, grey, invert=True)
    np.testing.assert_allclose(x.ravel(), [1 - 0.299 - 0.2 * 0.114, 0], atol=1e-6)


def test_inputs_are_never_paired_by_guesswork():
    inputs = [SimpleNamespace(name="left"), SimpleNamespace(name="right")]
    assert match_inputs(inputs, [{"right": 2, "left": 1}]) == {"left": 1, "right": 2}
    assert match_inputs(inputs, [{"": 1}, {"": 2}]) == {"left": 1, "right": 2}
    with pytest.raises(ValueError, match=r"\['left', 'right'\], but it was given 'b', 'a'"):
        match_inputs(inputs, [{"b": 2, "a": 1}])


def test_pictures_mark_values_that_are_not_finite():
    image = draw_array(np.array([[0, 1], [np.nan, 0.5]]))["image"]
    assert to_pixels(image)[..., :3].tolist() == [[[0] * 3, [255] * 3], [[255, 0, 255], [128] * 3]]


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        ((2, 1000), "classes"),
        ((1, 1000, 1, 1), "classes"),
        ((1, 1), "text"),
        ((1, 3, 8, 8), "image"),
        ((1, 8, 8, 1), "image"),
        ((1, 1600, 1), "maps"),
        ((1, 1, 1600), "maps"),
        ((1, 21, 8, 8), "maps"),
        ((1, 3, 4, 8, 8), "maps"),
        ((0, 4), "text"),
    ],
)
def test_an_output_is_shown_as_what_its_shape_suggests(workspace, shape, kind):
    workspace.results["model"] = {"y": np.random.default_rng(0).normal(size=shape)}
    assert kind in ask(workspace, "results.show_output", {"view": "model", "name": "y"})["result"]
