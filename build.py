"""Every developer command: `python build.py serve | test | bench | release`.

It needs only Python 3.11 or later. Each command sets up what it uses, in `.venv` and `.cache`, and
works offline after that. Arguments that a command does not know go to the tool behind it.
"""

import argparse
import signal
import subprocess
import sys

from tooling.environment import install_dependencies, run_python

SOURCE_CHECKS = (("ruff", "check"), ("ruff", "format", "--check"), ("mypy",))
PLAYWRIGHT_ONLY = ("tests/page", "tests/packaging")


def serve(arguments: list[str]) -> None:
    """Serve the page on loopback. Takes the options of `pyconv serve`."""
    install_dependencies()
    run_python("pyconv", "serve", *arguments, in_root=False)


def test(arguments: list[str]) -> None:
    """Run ruff, mypy and the tests. See `test --help` for the long suites and Firefox."""
    parser = argparse.ArgumentParser(
        prog="build.py test",
        description="With no arguments: ruff, mypy and the quick suite. Others go to pytest.",
        allow_abbrev=False,
    )
    parser.add_argument("--slow", action="store_true", help="run the long suites instead")
    parser.add_argument("--firefox", action="store_true", help="use Firefox on Mesa, under xvfb")
    options, pytest_arguments = parser.parse_known_args(arguments)

    install_dependencies("test", *(["slow"] if options.slow else []))
    variables = {"PYCONV_BROWSER": "firefox"} if options.firefox else {}
    run_python("tests.harness", variables=variables)
    if not arguments:
        for check in SOURCE_CHECKS:
            run_python(*check)

    selection = ["-m", "slow"] if options.slow else []
    if options.firefox:
        selection += [f"--ignore={folder}" for folder in PLAYWRIGHT_ONLY]
    elif not options.slow and not pytest_arguments:
        selection += ["--numprocesses=2", "--dist=loadfile", "--durations=10"]
    run_python("pytest", *selection, *pytest_arguments, variables=variables)


def bench(arguments: list[str]) -> None:
    """Time pyconv beside its peers. Takes the options of `python -m benchmarks`."""
    install_dependencies("test")
    run_python("tests.harness")
    run_python("benchmarks", *arguments)


def release(arguments: list[str]) -> None:
    """Make the wheel and the deployable site in dist/. Needs Python 3.14 on PATH."""
    install_dependencies("test")
    run_python("tooling.release", *arguments)


TASKS = {
    "serve": serve,
    "test": test,
    "bench": bench,
    "release": release,
}


def main() -> int:
    """Run the task named on the command line, and return the exit status."""
    parser = argparse.ArgumentParser(
        description="\n".join(f"{name:9}{task.__doc__}" for name, task in TASKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("task", choices=TASKS)
    task = TASKS[parser.parse_args(sys.argv[1:2]).task]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the tool stops too
    try:
        task(sys.argv[2:])
    except subprocess.CalledProcessError as error:
        return error.returncode
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
