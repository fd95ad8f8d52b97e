"""Seeded mutations of the small models. Each must give a result or one of pyconv's errors.

    python -m tests.onnx_models.fuzzing FIRST_SEED COUNT

runs them under a cap on memory and on each one's time, and prints a summary as JSON.
"""

import json
import random
import sys
import traceback
from collections import Counter
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

import pyconv
from pyconv.onnx.operators import all_operators
from pyconv.runtime import backend
from tests.onnx_models import small_networks

MEMORY_BYTES = 3 << 30
TENSOR_BYTES = 16 << 20  # the limit for one tensor, lowered to suit the cap
SECONDS = 10  # of processor time, for one model

INTEGERS = [0, 1, 2, 3, -1, -2, 5, 7, 64, 1000, 10**6, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63)]
REALS = [0.0, -1.0, 0.5, 3.0, 1e-30, 1e30, float("inf"), float("nan")]


@cache
def originals():
    return [network() for network in small_networks.NETWORKS]


def mutate_bytes(draw, data):
    data = bytearray(data)
    for _ in range(draw.randint(1, 3)):
        start = draw.randrange(len(data))
        match draw.randrange(6):
            case 0:
                del data[start : start + draw.randint(1, 20)]
            case 1:
                data[start:start] = draw.randbytes(draw.randint(1, 8))
            case 2:
                data[start] = draw.randrange(256)
            case _:
                data[start] ^= 1 << draw.randrange(8)
    return bytes(data)


def mutate_attribute(draw, node):
    names = list(getattr(all_operators().get(node.op_type), "rules", ())) or ["axis"]
    if not node.attribute or draw.random() < 0.4:
        lists = [
            draw.choices(INTEGERS[:8] if draw.random() < 0.7 else INTEGERS, k=k) for k in (1, 2, 4)
        ]
        value = draw.choice([draw.choice(INTEGERS), draw.choice(REALS), "SAME_LOWER", *lists])
        node.attribute.append(helper.make_attribute(draw.choice(names), value))
        return
    attribute = draw.choice(node.attribute)
    attribute.i, attribute.f = draw.choice(INTEGERS), draw.choice(REALS)
    if attribute.ints:
        attribute.ints[draw.randrange(len(attribute.ints))] = draw.choice(INTEGERS)
    if attribute.g.node:
        mutate_graph(draw, attribute.g)


def mutate_tensor(draw, tensor):
    array = numpy_helper.to_array(tensor).copy()
    match draw.randrange(5):
        case 0:
            array = array.astype(draw.choice(["f2", "f4", "f8", "i8", "u1", "?"]))
        case 1:
            array = np.resize(array, [draw.randrange(4) for _ in range(draw.randrange(5))])
        case _ if array.size:
            value = np.array(draw.choice(REALS if array.dtype.kind == "f" else INTEGERS))
            array.flat[draw.randrange(array.size)] = value.astype(array.dtype)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def mutate_graph(draw, graph):
    node = draw.choice(graph.node)
    names = [each.name for each in (*graph.initializer, *graph.input)]
    names += [name for each in graph.node for name in each.output] + [""]
    match draw.randrange(9):
        case 0 | 1:
            node.op_type = draw.choice(list(all_operators()))
            del node.attribute[: draw.choice([0, 99, 99])]
        case 2 if node.input:
            node.input[draw.randrange(len(node.input))] = draw.choice(names)
        case 3:
            node.input.append(draw.choice(names))
        case 4:
            draw.choice(graph.output).name = draw.choice(names)
        case 5 | 6 if graph.initializer:
            mutate_tensor(draw, draw.choice(graph.initializer))
        case _:
            mutate_attribute(draw, node)


def mutant(seed):
    """A damaged model, and the feed of the model that it came from."""
    draw = random.Random(seed)
    data, feed = draw.choice(originals())
    if seed % 3 == 0:
        return mutate_bytes(draw, data), feed
    model = onnx.load_from_string(data)
    with np.errstate(all="ignore"):
        for _ in range(draw.choice([1, 1, 2, 3])):
            mutate_graph(draw, model.graph)
    return model.SerializeToString(), feed


def outcome(model, feed, backend="numpy"):
    """The outputs, or the name of one of pyconv's errors. Any other exception escapes."""

    try:
        return pyconv.InferenceSession(model, backend=backend).run(None, feed)
    except pyconv.ModelError:
        return "ModelError"
    except (MemoryError, ValueError, TypeError) as error:
        if "the model expects" in str(error) or "the limit for one tensor" in str(error):
            return type(error).__name__
        raise


def main(first, count):
    import resource
    import signal

    def give_up(*_):
        raise TimeoutError(f"over {SECONDS} seconds")

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, give_up)
    backend.LARGEST_TENSOR_BYTES = TENSOR_BYTES
    counts, failures = Counter(), {}
    for seed in range(first, first + count):
        model, feed = mutant(seed)
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        try:
            result = outcome(model, feed)
            counts[result if isinstance(result, str) else "result"] += 1
        except Exception:
            failures[seed] = traceback.format_exc(limit=-3)
        signal.setitimer(signal.ITIMER_PROF, 0)
    print(json.dumps({"counts": counts, "failures": failures}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
