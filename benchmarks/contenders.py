"""The engines and the settings at which each is tried. An engine's best setting is its result."""

from dataclasses import dataclass, field
from typing import Any

PYCONV, TFJS = "pyconv", "tfjs"
ORT_WEBGL, ORT_WASM, ORT_WEBGPU = "ort-webgl", "ort-wasm", "ort-webgpu"
ENGINE_TITLES = {
    PYCONV: "pyconv",
    TFJS: "TensorFlow.js WebGL",
    ORT_WEBGL: "onnxruntime-web WebGL",
    ORT_WASM: "onnxruntime-web wasm",
    ORT_WEBGPU: "onnxruntime-web WebGPU",
}
WEBGL_PEERS = (TFJS, ORT_WEBGL)

FOUR_TARGETS_PRELUDE = """{
  const prototype = WebGL2RenderingContext.prototype;
  const getParameter = prototype.getParameter;
  prototype.getParameter = function (name) {
    const value = getParameter.call(this, name);
    const capped = name === this.MAX_DRAW_BUFFERS || name === this.MAX_COLOR_ATTACHMENTS;
    return capped ? Math.min(value, 4) : value;
  };
}"""


@dataclass(frozen=True)
class Contender:
    """An engine at one setting, in a browser process of its own.

    `options` go to the engine's runner. `tolerance` is a fraction of the largest output.
    """

    engine: str
    setting: str
    options: dict[str, Any] = field(default_factory=dict, compare=False)
    tolerance: float = 1e-4
    prelude: str = ""

    @property
    def label(self) -> str:
        return f"{self.engine}:{self.setting}"


FUNCTION = Contender(PYCONV, "function", {"front_end": "function", "algorithm": "auto"})
KERAS = Contender(PYCONV, "keras", {"front_end": "keras"})
SESSION = Contender(PYCONV, "session", {"front_end": "session", "precision": "float32"})
FRONT_ENDS = (FUNCTION, KERAS, SESSION)
FLOAT16 = Contender(PYCONV, "float16", {**SESSION.options, "precision": "float16"}, 1e-2)
FOUR_TARGETS = Contender(PYCONV, "4-targets", SESSION.options, prelude=FOUR_TARGETS_PRELUDE)
ALGORITHMS = tuple(
    Contender(PYCONV, name, {**FUNCTION.options, "algorithm": name})
    for name in ("direct", "indexmap", "im2col")
)

TFJS_DEFAULT = Contender(TFJS, "default", {"flags": {"WEBGL_EXP_CONV": False}})
TFJS_EXP_CONV = Contender(TFJS, "exp-conv", {"flags": {"WEBGL_EXP_CONV": True}})
TFJS_SETTINGS = (TFJS_DEFAULT, TFJS_EXP_CONV)
# TensorFlow.js's own advice for a quick first result: fewer shaders, compiled side by side.
TFJS_QUICK_START = Contender(
    TFJS, "quick-start", {"flags": {"WEBGL_USE_SHAPES_UNIFORMS": True}, "precompile": True}
)
# These get ResNet-18 wrong: the shader cache's key leaves out the fused activation, so of two
# convolutions of one shape the second takes the first one's ReLU.
ORT_WEBGL_SETTINGS = (
    Contender(ORT_WEBGL, "unpacked", {"provider": "webgl", "pack": False}),
    Contender(ORT_WEBGL, "packed", {"provider": "webgl", "pack": True}),
)
WEBGPU = Contender(ORT_WEBGPU, "default", {"provider": "webgpu"})

# These two run outside the browser.
NUMPY = Contender(PYCONV, "numpy")
DESKTOP_ORT = Contender("onnxruntime", "default")


def wasm_settings(cores: int) -> list[Contender]:
    """onnxruntime-web's wasm on four threads, the most that it takes unasked, and on every core."""
    counts = sorted({min(cores, 4), cores})
    return [
        Contender(ORT_WASM, f"{count}-threads", {"provider": "wasm", "threads": count})
        for count in counts
    ]
