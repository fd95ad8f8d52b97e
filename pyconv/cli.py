"""The `pyconv` command: serve the page, write it as a static site, or run a model on numpy."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyconv
from pyconv.errors import PyconvError
from pyconv.page.feeds import match_inputs
from pyconv.page.files import File, read_arrays, write_arrays
from pyconv.site.content import collect_models, collect_site, write_site
from pyconv.site.downloads import SiteError, find_cache
from pyconv.site.server import DEFAULT_PORT, SiteServer


def serve_page(options: argparse.Namespace) -> None:
    """Serve the page on loopback until interrupted."""
    models = collect_models(options.models) if options.models else {}
    content = collect_site(find_cache(), options.pyodide_url) | models
    with SiteServer(content, options.port) as server:
        print(f"pyconv is at {server.url} (Ctrl+C stops it)", flush=True)
        server.serve_forever()


def export_site(options: argparse.Namespace) -> None:
    """Write the page as a static site that works under any path."""
    write_site(collect_site(find_cache(), options.pyodide_url), options.folder)
    print(f"Wrote the site to {options.folder}")


def run_model(options: argparse.Namespace) -> None:
    """Run an ONNX model on numpy and save its outputs."""
    target: Path = options.output
    if not target.parent.is_dir() or target.is_dir():
        raise ValueError(f"-o {target} must name a file in a folder that exists")
    if target.resolve() in [path.resolve() for path in (options.model, *options.inputs)]:
        raise ValueError(f"-o {target} would overwrite a file that is being read; choose another")
    session = pyconv.InferenceSession(options.model, backend="numpy")
    files = [read_arrays(File(str(path), path.read_bytes())) for path in options.inputs]
    results = session.run(None, match_inputs(session.get_inputs(), files))
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, results, strict=True))
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        write_arrays(draft, outputs)
        draft.replace(target)
    for name, array in outputs.items():
        print(f"{name}: {array.dtype} {array.shape}")


def build_parser() -> argparse.ArgumentParser:
    """Describe the three commands."""
    parser = argparse.ArgumentParser(
        prog="pyconv", description="GPU convolutions and conv nets for Python in the browser."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = commands.add_parser("serve", help=serve_page.__doc__)
    serve.set_defaults(command=serve_page)
    serve.add_argument("--models", type=Path, metavar="DIR", help="offer this folder's ONNX files")
    serve.add_argument(
        "--port", type=int, help=f"default: {DEFAULT_PORT}, or any free port if that is taken"
    )

    site = commands.add_parser("site", help=export_site.__doc__)
    site.set_defaults(command=export_site)
    site.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    for command in (serve, site):
        command.add_argument(
            "--pyodide-url", metavar="URL", help="load Pyodide from this folder, not from the site"
        )

    run = commands.add_parser("run", help=run_model.__doc__)
    run.set_defaults(command=run_model)
    run.add_argument("model", type=Path, metavar="MODEL.onnx")
    run.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT.npy",
        help="one .npy for each input, in order, or an .npz with the inputs' names",
    )
    run.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.npz")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return the exit status."""
    options = build_parser().parse_args(arguments)
    try:
        options.command(options)
    except (PyconvError, SiteError, OSError, ValueError, TypeError, MemoryError) as error:
        print(f"pyconv: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
