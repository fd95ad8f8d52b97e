"""The peers' pinned npm packages. The cache keeps only the files that a page loads, compressed."""

import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from pyconv.site.downloads import download_pinned


@dataclass(frozen=True)
class Package:
    """An npm package, the SHA-256 of its tarball, and the files wanted from its `dist/`."""

    name: str
    version: str
    sha256: str
    files: tuple[str, ...]

    @property
    def stem(self) -> str:
        """The name that `npm pack` gives the tarball, without its suffix."""
        return f"{self.name.removeprefix('@').replace('/', '-')}-{self.version}"


PACKAGES = (
    Package(
        "@tensorflow/tfjs-core",
        "4.22.0",
        "e8f8aa285ad0237b901e7d79995a1450993cf11fb1b3cc02f09de167fdaf9496",
        ("tf-core.es2017.min.js",),
    ),
    Package(
        "@tensorflow/tfjs-backend-webgl",
        "4.22.0",
        "c694a8c23e958dd8c5fb0781df9c9c11cecdf83aa28088fe3a16846626425b98",
        ("tf-backend-webgl.es2017.min.js",),
    ),
    Package(
        "onnxruntime-web",
        "1.31.1",
        "bdccdb9fbb9ab537247c0c734e9b1d2b1b338b4f2a09faa58f0dc1cfa27c312c",
        (
            "ort.webgl.min.mjs",
            "ort.wasm.min.mjs",
            "ort-wasm-simd-threaded.mjs",
            "ort-wasm-simd-threaded.wasm",
            "ort.jspi.min.mjs",
            "ort-wasm-simd-threaded.jspi.mjs",
            "ort-wasm-simd-threaded.jspi.wasm",
        ),
    ),
)


def fetch_package(package: Package, cache: Path) -> Path:
    """Return a zip file of the package's wanted files, downloading it with npm on first use."""
    path = cache / "peers" / f"{package.stem}.zip"
    if path.is_file():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        tarball, kept = Path(scratch, f"{package.stem}.tgz"), Path(scratch, path.name)
        download_pinned(
            ["npm", "pack", f"{package.name}@{package.version}"], tarball, package.sha256
        )
        with tarfile.open(tarball) as source:
            source.extractall(scratch, filter="data")
        with zipfile.ZipFile(kept, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name in package.files:
                archive.write(Path(scratch, "package", "dist", name), name)
        kept.replace(path)
    return path


def unpack_peers(cache: Path, folder: Path) -> None:
    """Put every peer's files in one folder."""
    for package in PACKAGES:
        with zipfile.ZipFile(fetch_package(package, cache)) as archive:
            archive.extractall(folder)
