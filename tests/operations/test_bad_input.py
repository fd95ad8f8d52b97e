"""Bad arguments get an error that names them and their value, before any GPU work."""

import re

import numpy as np
import pytest

import pyconv

X, WEIGHT = np.ones((1, 4, 6, 6)), np.ones((6, 4, 3, 3))
GOOD = {
    "conv": {"x": X, "weight": WEIGHT},
    "conv1d": {"x": X[0], "weight": WEIGHT[0]},
    "conv2d": {"x": X, "weight": WEIGHT},
    "conv_transpose": {"x": X, "weight": np.ones((4, 2, 3, 3))},
    "gemm": {"a": np.ones((2, 3)), "b": np.ones((3, 4))},
    "compare": {"x": X, "weight": WEIGHT},
    "to_gpu": {},
}
# The function, the arguments that are wrong, and what the message must show.
BAD = [
    ("conv", {"x": np.ones((4, 6))}, r"x .*\(4, 6\)"),
    ("conv", {"x": np.ones((1, 4, 2, 2, 2, 2))}, r"x .*\(1, 4, 2, 2, 2, 2\)"),
    ("conv", {"weight": np.ones((6, 4, 3))}, r"weight .*\(6, 4, 3\)"),
    ("conv1d", {"x": X, "weight": WEIGHT}, r"x .*\(1, 4, 6, 6\)"),
    ("conv2d", {"x": np.ones((6, 6))}, r"x .*\(6, 6\)"),
    ("conv", {"weight": np.ones((6, 3, 3, 3))}, r"weight \(6, 3, 3, 3\).* 4 channels"),
    ("conv", {"weight": np.ones((6, 4, 0, 3))}, r"weight .*\(6, 4, 0, 3\)"),
    ("conv", {"x": np.ones((1, 4, 0, 6))}, r"size \(0, 6\)"),
    ("conv", {"channels_last": True}, r"weight .* 6 channels"),
    ("conv", {"channels_last": "yes"}, r"channels_last.*'yes'"),
    ("conv", {"groups": 3}, r"groups=3"),
    ("conv", {"groups": 4, "weight": np.ones((6, 1, 3, 3))}, r"groups=4"),
    ("conv", {"groups": 0}, r"groups.* 0"),
    ("conv", {"groups": 1.0}, r"groups.*1\.0"),
    ("conv", {"weight": np.ones((6, 4, 7, 3))}, r"window \(7, 3\).*\(6, 6\)"),
    ("conv", {"x": X[..., :3, :3], "dilation": (5, 4)}, r"window \(11, 9\).*input size \(3, 3\)"),
    ("conv", {"stride": 0}, r"stride.* 0"),
    ("conv", {"stride": (1, -2)}, r"stride.*-2"),
    ("conv", {"stride": 1.5}, r"stride.*1\.5"),
    ("conv", {"stride": True}, r"stride.*True"),
    ("conv", {"stride": "2"}, r"stride.*'2'"),
    ("conv", {"stride": None}, r"stride.*None"),
    ("conv", {"stride": np.array(1.5)}, r"stride.*1\.5"),
    ("conv", {"stride": (1, 1, 1)}, r"stride=\(1, 1, 1\)"),
    ("conv", {"dilation": 0}, r"dilation.* 0"),
    ("conv", {"padding": -1}, r"padding.*-1"),
    ("conv", {"padding": 0.5}, r"padding.*0\.5"),
    ("conv", {"padding": (1, 1, 1, 1)}, r"padding=\(1, 1, 1, 1\)"),
    ("conv", {"padding": [(1, 2, 3), (0, 0)]}, r"padding=.*pairs"),
    ("conv", {"padding": "full"}, r"padding='full'.*same_lower.*causal"),
    ("conv", {"bias": np.ones(4)}, r"bias .*\(4,\).*\(6,\)"),
    ("conv", {"bias": np.ones((6, 1))}, r"bias .*\(6, 1\)"),
    ("conv", {"x": X * 1j}, r"x .*complex"),
    ("conv", {"weight": WEIGHT.astype(str)}, r"weight .*U"),
    ("conv", {"bias": "none"}, r"bias .*'none'"),
    ("conv", {"x": None}, r"x .*None"),
    ("conv", {"x": [[[1, 2], [3]]]}, r"x .*rectangular"),
    ("conv", {"activation": "swoosh"}, r"activation='swoosh'.*relu.*gelu"),
    ("conv", {"activation": "clip"}, r"activation='clip'.* 2 numbers"),
    ("conv", {"activation": ("relu", 1)}, r"activation=\('relu', 1\)"),
    ("conv", {"activation": ("clip", 2, 1)}, r"activation=\('clip', 2, 1\)"),
    ("conv", {"activation": ("elu", "1.0); discard; (")}, r"activation=.*real numbers"),
    ("conv", {"activation": ("elu", np.nan)}, r"activation=.*nan"),
    ("conv", {"activation": np.tanh}, r"activation.*tanh"),
    ("conv", {"algorithm": "fft"}, r"algorithm='fft'.*direct.*indexmap.*im2col"),
    ("conv", {"backend": "cuda"}, r"backend='cuda'.*webgl.*numpy"),
    ("conv", {"precision": "int8"}, r"precision='int8'.*float32.*float16"),
    ("conv2d", {"strides": 2}, r"strides"),
    ("conv_transpose", {"weight": WEIGHT}, r"weight \(6, 4, 3, 3\).* 4 channels"),
    ("conv_transpose", {"output_padding": 1}, r"output_padding=1.*stride=1"),
    ("conv_transpose", {"output_padding": -1}, r"output_padding.*-1"),
    ("conv_transpose", {"padding": 4}, r"padding=4"),
    ("conv_transpose", {"groups": 2, "bias": np.ones(2)}, r"bias .*\(2,\).*\(4,\)"),
    ("gemm", {"a": np.ones(3)}, r"a .*\(3,\)"),
    ("gemm", {"trans_b": True}, r"\(2, 3\).*\(3, 4\).*trans_b=True"),
    ("gemm", {"c": np.ones(2)}, r"c .*\(2,\).*\(2, 4\)"),
    ("gemm", {"alpha": "2"}, r"alpha.*'2'"),
    ("gemm", {"beta": 1j}, r"beta.*1j"),
    ("gemm", {"trans_a": "N"}, r"trans_a.*'N'"),
    ("compare", {"stride": 0}, r"stride.* 0"),
    ("to_gpu", {"array": [1j]}, r"array .*complex"),
]


def attempt_all(calls, backend):
    """The message of each call's ValueError or TypeError, and the GPU work that was done."""

    def work():
        info = pyconv.device_info()
        return info["draws"] + info["uploads"] + info["compiles"]

    before, messages = work(), []
    for name, arguments in calls:
        try:
            getattr(pyconv, name)(**({} if name == "to_gpu" else {"backend": backend}) | arguments)
            messages.append("no error")
        except (ValueError, TypeError) as error:
            messages.append(str(error))
    return messages, work() - before


def test_each_is_refused_by_name_before_any_gpu_work(run):
    calls = [(name, GOOD[name] | wrong) for name, wrong, _ in BAD]
    messages, work = run(attempt_all, calls, expect_draws=False)
    unmatched = [
        f"{name}: {pattern!r} is not in {message!r}"
        for (name, _, pattern), message in zip(BAD, messages, strict=True)
        if not re.search(pattern, message)
    ]
    assert not unmatched, "\n".join(unmatched)
    assert work == 0


def test_a_cached_call_does_not_admit_an_equal_but_wrong_value():
    pyconv.conv(X, WEIGHT, stride=1)
    for stride in (1.0, True):
        with pytest.raises(TypeError, match="stride"):
            pyconv.conv(X, WEIGHT, stride=stride)


def test_webgl_on_a_desktop_says_why_it_is_missing():
    with pytest.raises(pyconv.WebGLUnavailableError, match=r"browser|Pyodide"):
        pyconv.conv(X, WEIGHT, backend="webgl")
