"""The wheel in an empty environment outside the checkout, and its three commands."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import venv
import zipfile
from urllib.parse import urlsplit

import numpy as np
import onnx.parser
import pytest

from pyconv.cli import main
from pyconv.site import downloads
from pyconv.site.content import MANIFEST, PYODIDE_CDN, collect_folder, collect_models, collect_site
from pyconv.site.server import serve_in_background
from tests.harness import CACHE, ROOT
from tests.page.driving import open_visitor
from tooling.environment import find_python

MODEL = """
<ir_version: 10, opset_import: ["": 21]>
neighbours (float[N, 1, L] x) => (float[N, 1, M] file) <float[1, 1, 2] w = {1, 10}> {
    file = Conv(x, w)
}
"""
VARIABLES = {**os.environ, "PYCONV_CACHE": str(CACHE), "PYTHONPATH": ""}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "models").mkdir()
    path = tmp_path / "models" / "net.onnx"
    onnx.save(onnx.parser.parse_model(MODEL), path)
    return path


def install(folder, *arguments):
    """Install into a new environment that does not even have pip, and return its `pyconv`."""
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", find_python(folder), "install", "--no-compile"]
    subprocess.run([*pip, "--quiet", *arguments], env=VARIABLES, check=True)
    return find_python(folder).with_name("pyconv")


@pytest.fixture(scope="module")
def command(wheel, tmp_path_factory):
    collect_site(CACHE)
    wheels = CACHE / "wheels" / f"desktop-{sys.implementation.cache_tag}"
    if not (any(wheels.glob("numpy-*")) and any(wheels.glob("protobuf-*"))):
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", wheels]
        subprocess.run([*download, "numpy", "protobuf"], check=True)
    return install(tmp_path_factory.mktemp("empty"), "--no-index", "--find-links", wheels, wheel)


def fetch(url, path, host=None):
    """Return the status and body for a path, sent exactly as it is written."""
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", path, headers={"Host": host} if host else {})
        response = connection.getresponse()
        return response.status, response.read()


def test_the_wheel_is_pure_typed_and_small(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert wheel.name.endswith("-py3-none-any.whl")
    assert {"pyconv/py.typed", "pyconv/site/web/index.html"} <= set(names)
    assert wheel.stat().st_size < 300_000


def test_run(command, model, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[[1, 2, 3]]], ">i2"))
    arguments = ["run", model, "x.npy", "-o", "out.npz"]
    subprocess.run([command, *arguments], cwd=tmp_path, env=VARIABLES, check=True)
    assert np.load(tmp_path / "out.npz")["file"].tolist() == [[[21, 32]]]


def test_serve(command, model, tmp_path):
    arguments = [command, "serve", "--port", "0", "--models", "models"]
    options = {"cwd": tmp_path, "env": VARIABLES, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, **options) as server:
        try:
            url = server.stdout.readline().split()[3]
            assert url.startswith("http://127.0.0.1:")
            assert fetch(url, "/") == (200, (ROOT / "web/index.html").read_bytes())
            assert fetch(url, "/models/net.onnx") == (200, model.read_bytes())
        finally:
            server.terminate()


def test_site_works_under_a_sub_path_and_without_webgl(command, tmp_path):
    subprocess.run([command, "site", "any/sub path"], cwd=tmp_path, env=VARIABLES, check=True)
    content = collect_folder(tmp_path)
    with (
        serve_in_background(content) as url,
        open_visitor(
            f"{url}any/sub path/", ["--disable-gpu", "--disable-software-rasterizer"]
        ) as visitor,
    ):
        requests = []
        visitor.page.on("request", lambda request: requests.append(request.url))
        visitor.visit()
        visitor.set(preset="Identity")
        assert "no WebGL2" in visitor.page.inner_text("#notice")
        assert visitor.page.inner_text("#device") == "numpy, no GPU"
        before = visitor.read_canvas("#before")
        assert before.std() > 10
        np.testing.assert_array_equal(visitor.read_canvas("#after"), before)
        assert all(request.startswith(f"{url}any/sub%20path/") for request in requests)


@pytest.mark.slow
def test_install_from_a_git_url(tmp_path):
    command = install(tmp_path / "empty", f"git+{ROOT.as_uri()}")
    subprocess.run([command, "site", tmp_path / "site"], env=VARIABLES, check=True)
    assert (tmp_path / "site/js/worker.js").is_file()


def test_nothing_outside_the_site_and_the_models_is_served(model, tmp_path):
    secret = tmp_path / "secret.onnx"
    secret.write_text("secret")
    (model.parent / "link.onnx").symlink_to(secret)
    (model.parent / "net.txt").symlink_to(secret)
    (model.parent / "notes.md").write_text("private")
    with serve_in_background(collect_models(model.parent)) as url:
        assert json.loads(fetch(url, "/models.json")[1]) == [
            {"name": "net.onnx", "data": [], "labels": []}
        ]
        for name in ("", "../secret.onnx", "%2e%2e/secret.onnx", secret, "link.onnx", "notes.md"):
            assert fetch(url, f"/models/{name}")[0] == 404
        assert fetch(url, "/models/net.onnx", host="elsewhere.test")[0] == 403
        model.unlink()
        model.symlink_to(secret)
        assert fetch(url, "/models/net.onnx")[0] == 404


def test_without_npm_the_site_points_at_the_cdn(tmp_path, monkeypatch):
    for wheel in (downloads.NUMPY, downloads.PROTOBUF):
        wheel.locate(tmp_path).parent.mkdir(exist_ok=True)
        wheel.locate(tmp_path).symlink_to(downloads.fetch_wheel(wheel, CACHE))
    monkeypatch.setenv("PATH", "")
    for given, expected in [(None, PYODIDE_CDN), ("/mirror/pyodide.mjs", "/mirror/")]:
        content = collect_site(tmp_path, given)
        assert json.loads(content[MANIFEST])["pyodideUrl"] == expected
        assert not any(name.startswith("pyodide/") for name in content)


def test_a_download_with_another_hash_is_refused(tmp_path):
    command = [sys.executable, "-c", "open('runtime.tgz', 'w').write('changed')"]
    with pytest.raises(downloads.SiteError, match="is pinned"):
        downloads.download_pinned(command, tmp_path / "runtime.tgz", downloads.PYODIDE_SHA256)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("site .", "already has index.html"),
        ("serve --models missing", "not a folder"),
        ("run models/net.onnx x.npy -o x.npy", "would overwrite"),
        ("run models/net.onnx x.npy -o missing/out.npz", "a folder that exists"),
        ("run models/net.onnx x.npy -o out.npz", "the model expects"),
        ("run models/net.onnx missing.npy -o out.npz", "missing.npy"),
        ("run index.html x.npy -o out.npz", "HTML"),
    ],
)
def test_a_refused_command_says_why_and_changes_nothing(
    model, tmp_path, monkeypatch, capsys, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYCONV_CACHE", str(CACHE))
    np.save("x.npy", np.ones(3))
    (tmp_path / "index.html").write_text("<h1>Mine</h1>")
    (tmp_path / "out.npz").write_text("an earlier result")

    def read_all():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = read_all()
    assert main(arguments.split()) == 1
    assert cause in capsys.readouterr().err
    assert read_all() == before
