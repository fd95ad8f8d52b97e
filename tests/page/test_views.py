"""Each view in Chromium, as a person uses it, with good and bad files."""

import io
import re
from urllib.parse import quote

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image, ImageOps
from playwright.sync_api import expect

import pyconv
from pyconv.site.content import collect_models, collect_site
from tests.harness import CACHE, ROOT
from tests.page.driving import make_array_file, make_file, make_image_file

MARKUP = "<img src=x onerror=alert(1)>"
SHARPEN = [[0, -1, 0], [-1, 5, -1], [0, -1, 0]]


def build_classifier(input_name="photo"):
    """A model whose three scores are 10 times the mean red, green and blue."""
    nodes = [
        helper.make_node("Conv", [input_name, "weight"], ["mixed"]),
        helper.make_node("GlobalAveragePool", ["mixed"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["scores"]),
    ]
    weight = numpy_helper.from_array(10 * np.eye(3, dtype="f")[..., None, None], "weight")
    photo = helper.make_tensor_value_info(input_name, onnx.TensorProto.FLOAT, ["N", 3, 16, 16])
    scores = helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["N", 3])
    graph = helper.make_graph(nodes, "colours", [photo], [scores], [weight])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    external = {"save_as_external_data": True, "size_threshold": 0}
    onnx.save(build_classifier(), folder / "my net.onnx", location="my net.onnx.data", **external)
    (folder / "my net.txt").write_text("rouge\nvert\nbleu\n")
    return collect_site(CACHE) | collect_models(folder)


def open_view(visitor, title):
    if not visitor.page.url.startswith(visitor.url):
        visitor.visit()
    visitor.open_view(title)
    return visitor


def convolve(image, kernel, **arguments):
    planes = np.asarray(image.convert("RGB")).transpose(2, 0, 1)[:, None]
    result = pyconv.conv2d(planes, np.array(kernel)[None, None], **arguments)
    return result[:, 0].transpose(1, 2, 0).clip(0, 255)


def save_png(visitor):
    return np.asarray(Image.open(visitor.download("Save PNG")[1]).convert("RGBA"))


class TestFilter:
    @pytest.fixture
    def visitor(self, visitor):
        return open_view(visitor, "Filter")

    def test_the_sample_is_filtered_before_any_click(self, visitor):
        before = Image.fromarray(visitor.read_canvas("#before"))
        edges = np.full((3, 3), -1) + np.pad([[9]], 1)
        expected = convolve(before, edges, padding=1, activation="abs")
        assert expected.std() > 10
        np.testing.assert_allclose(visitor.read_canvas("#after")[..., :3], expected, atol=0.51)
        assert visitor.count_draws() > 0
        assert float(visitor.page.inner_text("#filter-difference")) < 1e-5
        assert re.fullmatch(r"[\d.]+ m?s", visitor.page.inner_text("#filter-time"))
        assert visitor.page.inner_text("#device") not in ("", "numpy, no GPU")

    def test_a_dropped_photo_with_every_setting(self, visitor, open_photo):
        photo = open_photo("chelsea.png")
        visitor.drop(make_image_file(f"{MARKUP}.png", photo))
        draws = visitor.count_draws()
        visitor.set(preset="Sharpen", stride="2", dilation="1, 3", padding="4", activation="relu")
        expected = convolve(photo, SHARPEN, stride=2, dilation=(1, 3), padding=4)
        np.testing.assert_allclose(save_png(visitor)[..., :3], expected, atol=0.51)
        assert visitor.count_draws() > draws
        assert visitor.page.inner_text("#filter-size") == "227 × 153"
        assert visitor.page.inner_text("[data-slot=photo] small") == f"{MARKUP}.png"
        visitor.set(stride="1", dilation="1", padding="same")

    def test_ordinary_image_files(self, visitor, open_photo):
        photo = open_photo("chelsea.png").resize((90, 60))
        turned = Image.Exif()
        turned[0x0112] = 6
        faded = photo.convert("RGBA")
        faded.putalpha(Image.linear_gradient("L").resize(photo.size))
        visitor.set(preset="Identity")
        for file, tolerance in [
            (make_image_file("grey.png", photo.convert("L")), 0),
            (make_image_file("palette.png", photo.quantize()), 0),
            (make_image_file("turned.jpg", photo, exif=turned, subsampling=0), 2),
            (make_image_file("photo.webp", photo, lossless=True), 0),
            (make_image_file("alpha.png", faded), 1),
        ]:
            visitor.drop(file, kind="paste")
            decoded = ImageOps.exif_transpose(Image.open(io.BytesIO(file["buffer"])))
            expected = np.asarray(decoded.convert("RGBA"))
            saved = save_png(visitor)
            np.testing.assert_array_equal(saved[..., 3], expected[..., 3])
            visible = expected[..., 3:] / 255
            np.testing.assert_allclose(saved * visible, expected * visible, atol=tolerance)

    def test_typed_and_pasted_kernels(self, visitor, open_photo):
        photo = open_photo("coins.png").resize((90, 60))
        visitor.pick("photo", make_image_file("coins.png", photo))
        visitor.set(preset="Gaussian blur")
        visitor.page.get_by_text("Paste a kernel").click()
        visitor.page.get_by_label("Kernel as text").fill("h = [1 1 1; 1 1 1] / 9;")
        visitor.press("Use this kernel")
        cell = visitor.page.get_by_label("Row 2, column 3")
        expect(cell).to_have_value("1/9")
        cell.fill("-1/3")
        cell.press("Tab")
        visitor.wait()
        expected = convolve(photo, np.array([[1, 1, 1], [1, 1, -3]]) / 9, padding="same")
        np.testing.assert_allclose(visitor.read_canvas("#after")[..., :3], expected, atol=0.51)

        visitor.page.evaluate("navigator.clipboard.writeText('0,5\\t-1\\r\\n2\\t0\\r\\n')")
        cell.press("ControlOrMeta+V")
        expect(visitor.page.locator("#kernel input")).to_have_count(4)
        expect(visitor.page.get_by_label("Row 1, column 1")).to_have_value("0.5")
        visitor.wait()

    def test_bad_input_is_named_and_nothing_is_lost(self, visitor, open_photo):
        good = make_image_file("good.png", open_photo("chelsea.png").resize((90, 60)))
        visitor.pick("photo", good)
        visitor.set(preset="Emboss")
        shown = visitor.read_canvas("#after")
        for file, cause in [
            (make_file("notes.png", b"not a picture"), "“notes.png” is damaged, or not an image"),
            (make_file("cut.png", good["buffer"][:2000]), "“cut.png” is damaged"),
            (make_file("blank.jpg", b""), "“blank.jpg” is empty"),
        ]:
            visitor.drop(file)
            expect(visitor.message).to_contain_text(cause)
        visitor.set(stride="1.5")
        expect(visitor.message).to_contain_text("stride is “1.5”")
        expect(visitor.field("preset")).to_have_value("Emboss")
        visitor.set(stride="1")
        expect(visitor.message).to_be_hidden()
        np.testing.assert_array_equal(visitor.read_canvas("#after"), shown)

    def test_the_camera_gives_a_photo_and_is_turned_off(self, visitor):
        visitor.press("Use the camera")
        visitor.press("Take the photo")
        expect(visitor.page.locator("[data-slot=photo] small")).to_have_text("camera.png")
        visitor.wait()
        assert visitor.read_canvas("#after").std() > 0
        assert not visitor.page.evaluate("document.querySelector('video').srcObject.active")
        visitor.view.get_by_label("Remove the file").click()
        expect(visitor.page.locator("#filter-size")).to_have_text("720 × 480")

    @pytest.mark.slow
    def test_a_24_megapixel_photo_can_be_cancelled_and_finished(self, visitor, open_photo):
        file = make_image_file("large.jpg", open_photo("coffee.png").resize((6000, 4000)))
        visitor.set(preset="Sharpen")
        visitor.view.locator("[data-slot=photo] input").set_input_files(file)
        expect(visitor.page.locator("#activity-text")).to_have_text("Filtering")
        visitor.press("Cancel")
        expect(visitor.message).to_have_text("Cancelled.")
        visitor.set(preset="Box blur")
        assert visitor.page.inner_text("#filter-size") == "6000 × 4000"
        photo = Image.open(io.BytesIO(file["buffer"]))
        expected = convolve(photo, np.ones((3, 3)) / 9, padding=1)
        assert np.abs(save_png(visitor)[..., :3] - expected).max() < 2
        visitor.view.get_by_label("Remove the file").click()
        visitor.wait()


class TestLab:
    def test_a_link_sets_up_and_runs_a_3d_convolution(self, visitor):
        visitor.visit("#lab?shape=1,2,5,8,8&filters=3&activation=relu")
        rows = visitor.read_table("#methods")
        assert [row[0] for row in rows] == ["auto", "direct", "indexmap", "im2col", "numpy"]
        assert all(float(row[3]) < 1e-5 for row in rows)
        assert visitor.page.inner_text("#shader").startswith("#version 300 es")

        visitor.press("Copy the call")
        names = {}
        exec(visitor.read_clipboard(), names)
        name, saved = visitor.download("Save .npy")
        assert name == "output.npy"
        np.testing.assert_allclose(np.load(saved), names["y"], atol=1e-5)

        visitor.view.get_by_label("Slice").press("End")
        visitor.wait()
        last = names["y"][0, :, -1]
        shown = visitor.read_canvas("#lab-maps canvas")[..., 0]
        np.testing.assert_allclose(shown, last[0] / last.max() * 255, atol=0.51)

        visitor.set(stride="2")
        assert "stride=2" in visitor.page.url
        assert "filters=3" in visitor.page.url

    def test_tensors_from_files(self, visitor):
        visitor.visit("#lab?shape=1,2,9&filters=3")
        rng = np.random.default_rng(0)
        x = np.asfortranarray(rng.integers(-9, 9, (2, 2, 11)).astype(">i2"))
        weight, bias = rng.normal(size=(3, 2, 3)).astype(">f8"), np.arange(3, dtype="f2")
        visitor.drop(make_array_file("mine.npz", x=x, weight=weight, bias=bias))
        expect(visitor.field("shape")).to_be_disabled()

        visitor.drop(make_array_file("objects.npy", np.array([{}])))
        expect(visitor.message).to_contain_text("“objects.npy” holds pickled Python objects")
        visitor.pick("weight", make_array_file("flat.npy", np.ones((3, 3))))
        expect(visitor.message).to_contain_text("gives weight the shape (3, 3)")
        visitor.press("Run")
        expect(visitor.message).to_be_hidden()
        saved = np.load(visitor.download("Save .npy")[1])
        np.testing.assert_allclose(saved, pyconv.conv1d(x, weight, bias, padding=1), atol=1e-4)

    def test_a_bad_link_is_named(self, visitor):
        visitor.visit(f"#lab?activation={quote(MARKUP)}")
        expect(visitor.message).to_contain_text(f"activation is “{MARKUP}”")


class TestModel:
    ORANGE = make_image_file("orange.png", Image.new("RGB", (40, 30), (255, 204, 0)))

    @pytest.fixture
    def visitor(self, visitor):
        return open_view(visitor, "Model")

    def read_classes(self, visitor):
        return [(label, share) for label, _, share in visitor.read_table(".classes")]

    def test_a_served_model_with_external_data_and_labels(self, visitor):
        visitor.pick("input", self.ORANGE)
        visitor.page.get_by_label("Served models").select_option("my net.onnx")
        expect(visitor.page.locator("#steps-panel")).to_be_visible()
        assert self.read_classes(visitor)[:2] == [("rouge", "88.1%"), ("vert", "11.9%")]

    def test_a_classifier_with_a_photo_and_labels(self, visitor):
        draws = visitor.count_draws()
        model = make_file("net.onnx", build_classifier(MARKUP).SerializeToString())
        labels = make_file("labels.txt", f"\ufeff{MARKUP}\r\ngreen\r\nblue\r\n".encode())
        visitor.drop(model, self.ORANGE, labels)
        assert self.read_classes(visitor) == [
            (MARKUP, "88.1%"),
            ("green", "11.9%"),
            ("blue", "0.0%"),
        ]
        assert visitor.read_table("#signature") == [
            ["Input", MARKUP, "float", "(N, 3, 16, 16)"],
            ["Output", "scores", "float", "(N, 3)"],
        ]
        assert all(row[-1].endswith("s") for row in visitor.read_table("#steps"))
        assert visitor.count_draws() > draws
        visitor.set(bgr=True)
        assert self.read_classes(visitor)[0] == ("blue", "88.1%")
        visitor.set(bgr=False)

    def test_bad_files_are_named_and_the_good_ones_kept(self, visitor):
        model = build_classifier().SerializeToString()
        x = np.broadcast_to(np.reshape([0, 1, 0], (1, 3, 1, 1)), (1, 3, 16, 16)).astype(">i4")
        labels = make_file("labels.txt", b"red\ngreen\nblue")
        visitor.drop(make_file("net.onnx", model), make_array_file("x.npy", x), labels)
        for file, cause in [
            (make_file("page.onnx", b"<!DOCTYPE html><html>Not found</html>"), "HTML"),
            (make_file("cut.onnx", model[:100]), "cut.onnx"),
            (make_array_file("objects.npy", np.array([{}])), "pickled"),
            (make_file("short.txt", b"one\ntwo"), "2 labels, but the output has 3 classes"),
        ]:
            visitor.drop(file)
            expect(visitor.message).to_contain_text(cause)
        visitor.press("Run")
        expect(visitor.message).to_be_hidden()
        assert self.read_classes(visitor)[0] == ("green", "100.0%")
        visitor.drop(make_array_file("small.npy", x[..., :8]))
        expect(visitor.message).to_contain_text("16")

    @pytest.mark.slow
    def test_an_image_model_matches_onnxruntime(self, visitor, shared, open_photo):
        path = shared / "models" / "espcn_x3.onnx"
        photo = open_photo("camera.png").resize((224, 224))
        visitor.drop(make_file(path.name, path.read_bytes()), make_image_file("man.png", photo))
        x = np.asarray(photo, np.float32)[None, None] / 255
        session = onnxruntime.InferenceSession(path)
        (expected,) = session.run(None, {session.get_inputs()[0].name: x})
        saved = np.load(visitor.download("Save the arrays")[1])
        np.testing.assert_allclose(saved, expected, atol=1e-4)
        shown = visitor.read_canvas("#model-shown canvas")[..., 0]
        np.testing.assert_allclose(shown, expected[0, 0].clip(0, 1) * 255, atol=0.55)


class TestPython:
    @pytest.fixture
    def visitor(self, visitor):
        return open_view(visitor, "Python")

    def run(self, visitor, code):
        visitor.page.fill("#code", code)
        visitor.page.press("#code", "Control+Enter")
        visitor.wait()
        return visitor.page.inner_text("#console")

    @pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("web/examples/*.py")))
    def test_each_example_runs_on_the_gpu(self, visitor, name):
        draws = visitor.count_draws()
        visitor.page.get_by_label("Example").select_option(name)
        expect(visitor.page.locator("#code")).to_have_value(
            (ROOT / "web/examples" / name).read_text()
        )
        visitor.wait()
        assert visitor.page.locator("#console .traceback").all_inner_texts() == []
        assert visitor.page.inner_text("#console")
        assert visitor.count_draws() > draws

    def test_text_pictures_and_errors(self, visitor):
        assert self.run(visitor, f"print({MARKUP!r})\n6 * 7").split("\n")[:2] == [MARKUP, "42"]
        self.run(visitor, "np.eye(12)")
        np.testing.assert_array_equal(
            visitor.read_canvas("#console canvas")[..., 0], np.eye(12) * 255
        )
        printed = self.run(visitor, "x = 1\nx / 0")
        assert "line 2" in printed
        assert "ZeroDivisionError" in printed
        assert "SyntaxError" in self.run(visitor, "def (")

    def test_code_from_a_link_waits_to_be_run(self, visitor):
        self.run(visitor, "print('ran', 6 * 7)")
        visitor.press("Copy a link")
        link = visitor.read_clipboard()
        self.run(visitor, "pass")
        visitor.visit(link.removeprefix(visitor.url))
        expect(visitor.page.locator("#code")).to_have_value("print('ran', 6 * 7)")
        expect(visitor.page.locator("#from-link")).to_be_visible()
        assert visitor.page.inner_text("#console") == ""
        visitor.press("Run")
        assert visitor.page.inner_text("#console").strip() == "ran 42"

    def test_the_keyboard_can_leave_the_editor(self, visitor):
        editor = visitor.page.locator("#code")
        editor.fill("")
        for key in ("x", ":", "Enter", "Tab", "Escape", "Tab"):
            visitor.page.keyboard.press(key)
        expect(editor).to_have_value("x:\n" + " " * 8)
        expect(editor).not_to_be_focused()

    def test_an_endless_loop_can_be_cancelled(self, visitor):
        visitor.page.fill("#code", "while True:\n    print('spinning')")
        visitor.page.press("#code", "Control+Enter")
        expect(visitor.page.locator("#console")).to_contain_text("no more than")
        visitor.press("Cancel")
        expect(visitor.message).to_have_text("Cancelled.")
        assert self.run(visitor, "photo.shape[0]").strip() == "3"


@pytest.mark.parametrize("title", ["Filter", "Lab", "Model", "Python"])
def test_views_fit_a_phone(visitor, title):
    visitor.page.set_viewport_size({"width": 360, "height": 740})
    open_view(visitor, title)
    width = visitor.page.evaluate("document.documentElement.scrollWidth")
    visitor.page.set_viewport_size({"width": 1280, "height": 720})
    assert width <= 360
