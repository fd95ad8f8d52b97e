"""The browser's side of these tests: the monitor's controls, and one layer in every front end."""

import gc
import json

import pyconv
from pyconv.runtime.backend import Settings

DEFAULT_BUDGET = Settings.budget
FRONT_ENDS = ("function", "layer", "session")


def monitor():
    import js

    return js.monitor


def report():
    """What monitor.js has seen."""
    return json.loads(monitor().report())


def reset(settings):
    """Start on a new context, with these settings of monitor.js."""
    monitor().reset(json.dumps(settings))
    pyconv.release()
    pyconv.set_memory_budget(settings.get("budget", DEFAULT_BUDGET))
    Settings.warned = False
    gc.collect()


def heap_bytes():
    import pyodide_js

    return pyodide_js._module.HEAPU8.length


def census():
    """Counts of all that could leak: GL objects, proxies in both directions, objects and heap."""
    import pyodide_js

    module = pyodide_js._module
    module.enable_pyproxy_allocation_tracing()  # counts those made from the first census on
    gc.collect()
    return report()["live"] | {
        "python_proxies": module.pyproxy_alloc_map.size,
        "javascript_proxies": module._hiwire_num_refs(),
        "python_objects": len(gc.get_objects()),
        "heap": heap_bytes(),
    }


def front_end(name, case, model):
    """A function of x that convolves as the 2-D `case` does; `model` is the same as ONNX."""
    if name == "session":
        session = pyconv.InferenceSession(model, backend="webgl")
        return lambda x: session.run(None, {"x": x})[0]
    if name == "layer":
        filters, _, *kernel = case.weight.shape
        layer = pyconv.layers.Conv2D(filters, kernel, 1, "same", "channels_first", backend="webgl")
        layer.set_weights([case.weight.transpose(2, 3, 1, 0), case.bias])
        return layer
    return lambda x: pyconv.conv(x, case.weight, case.bias, padding="same", backend="webgl")
