"""The browser end of a call: rebuild the shipped function, run it, and pickle what happened."""

import ast
import contextlib
import importlib
import inspect
import io
import linecache
import pickle
import traceback

import numpy as np


def build_function(name, file_name, source):
    module = ast.parse(source, file_name)
    module.body[0].decorator_list = []
    linecache.cache[file_name] = (len(source), None, source.splitlines(True), file_name)
    namespace = {"__name__": "__shipped__", "np": np, "pyconv": importlib.import_module("pyconv")}
    exec(compile(module, file_name, "exec"), namespace)
    return namespace[name]


async def call_function(job):
    description, args, kwargs = pickle.loads(job.to_bytes())
    result = build_function(*description)(*args, **kwargs)
    return await result if inspect.iscoroutine(result) else result


async def run_job(job):
    """Return (what was printed, a traceback or None, the pickled result or exception), pickled."""
    from pyodide.ffi import to_js

    printed = io.StringIO()
    remote_traceback = None
    outcome = b""
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            outcome = pickle.dumps(await call_function(job), protocol=5)
        except BaseException as error:
            remote_traceback = traceback.format_exc()
            # An exception that cannot be pickled still arrives, as its traceback.
            with contextlib.suppress(Exception):
                outcome = pickle.dumps(error, protocol=5)
    return to_js(pickle.dumps((printed.getvalue(), remote_traceback, outcome), protocol=5))
