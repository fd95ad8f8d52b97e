"""`InferenceSession`: a model behind onnxruntime's API, with a plan cached per input shape."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyconv.errors import ContextLostError
from pyconv.onnx.feeds import blank_feed, check_feed, check_names, hand_over
from pyconv.onnx.model import ModelMetadata, Node, NodeArg, needed_nodes
from pyconv.onnx.options import RunOptions, SessionOptions, choose_backend, providers_of
from pyconv.onnx.report import Report
from pyconv.onnx.stage import Stage, Work, signature
from pyconv.onnx.tracing import fold_constants, trace
from pyconv.runtime import Job, Step, finish, finish_async
from pyconv.runtime.backend import PRECISIONS, check_choice
from pyconv.runtime.jobs import within

PLANS_KEPT = 16
RESTARTS = 3  # of a run whose context is lost between two stages


class InferenceSession:
    """An ONNX model, ready to run on the GPU from input to output.

    `path_or_bytes` is the model's file or its content. `sess_options`, `providers` and
    `provider_options` are onnxruntime's, and `backend` and `precision` are as for `conv`.
    ModelError tells why a file cannot be used.

    >>> from onnx import parser
    >>> model = parser.parse_model('''
    ...     <ir_version: 10, opset_import: ["": 21]>
    ...     rectify (float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }''')
    >>> session = InferenceSession(model.SerializeToString())
    >>> session.get_inputs()
    [NodeArg(name='x', type='tensor(float)', shape=['N', 3])]
    >>> session.run(None, {"x": [[-1, 0, 2]]})
    [array([[0., 0., 2.]], dtype=float32)]
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        backend: str = "auto",
        precision: str = "float32",
    ) -> None:
        from pyconv.onnx.reader import read_model  # and with it protobuf

        if isinstance(sess_options, str | list | tuple):
            raise TypeError(
                f"sess_options takes a SessionOptions, not {sess_options!r}; "
                "give providers= and backend= by name"
            )
        self.precision = check_choice("precision", precision, PRECISIONS)
        self._requested = backend
        self.backend = choose_backend(providers, backend)
        self._options = sess_options or SessionOptions()
        self._model = read_model(path_or_bytes)
        self._ports = {port.name: port for port in self._model.outputs}
        body = self._model.body
        self._work = fold_constants(Work(body.nodes, body.constants, body.outputs))
        self._plans: dict[Hashable, Stage] = {}  # the first stage of each, least recent first
        self._last_shapes: dict[str, Any] | None = None
        if all(port.fixed for port in self._model.inputs):  # so that faults are found now
            self._first_stage(body.outputs, blank_feed(self._model, None))

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs as new arrays; with None, all of them.

        `input_feed` maps each input's name to an array-like or a Tensor of its declared shape.
        """
        return finish(self._job(output_names, input_feed))

    async def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        progress: Callable[[float], object] | None = None,
    ) -> list[Any]:
        """`run`, leaving the event loop free. Cancel its task to stop it.

        `progress` is called with rising fractions that end with 1.
        """
        if progress is not None and not callable(progress):
            raise TypeError(f"progress takes a function of the fraction done, not {progress!r}")
        return await finish_async(self._job(output_names, input_feed), progress)

    def explain(self, input_feed: Mapping[str, Any] | None = None) -> Report:
        """Where each node runs, what was fused, and each transfer.

        The feed may give a tuple, the shape, in place of an array. With no feed the shapes are
        those of the last run, or else the declared ones. A model that has nodes on the host is
        run to learn the shapes after them.
        """
        feed = blank_feed(self._model, self._last_shapes if input_feed is None else input_feed)
        variables = check_feed(self._model, feed)
        stage = self._first_stage(self._model.body.outputs, variables)
        if stage.host or stage.rest.nodes:
            profiled = self.profile(variables)
            return replace(profiled, rows=[replace(row, ms=None) for row in profiled.rows])
        program = stage.program
        rows = program.explain(stage.operands(variables), stage.resident) if program else []
        return self._report(rows, stage.places)

    def profile(self, input_feed: Mapping[str, Any]) -> Report:
        """`explain`, with the time that each step takes once it is compiled and cached."""
        rows: list[Step] = []
        places: dict[Node, str] = {}
        variables = check_feed(self._model, input_feed)
        stage = self._first_stage(self._model.body.outputs, variables)
        while True:
            places |= stage.places
            variables = finish(stage.job(variables, rows))
            if not stage.rest.nodes:
                return self._report(rows, places)
            stage = self._next_stage(stage, variables)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that must be fed, each with a `name`, a `type` and a `shape`."""
        return copy.deepcopy(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, as the model declares them."""
        return copy.deepcopy(self._model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The weights that the model also lists as inputs, and that a feed may replace."""
        return copy.deepcopy(self._model.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        """The model's producer, names, version and `custom_metadata_map`."""
        return self._model.metadata

    def get_providers(self) -> list[str]:
        """The providers in use, best first."""
        return providers_of(self.backend)

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Choose the providers again, as the constructor does."""
        self.backend = choose_backend(providers, self._requested)
        self._plans.clear()

    def get_session_options(self) -> SessionOptions:
        """The options that the session was given."""
        return self._options

    def _job(self, output_names: Iterable[str] | None, feed: Mapping[str, Any]) -> Job[list[Any]]:
        names = check_names(self._model, output_names)
        variables = check_feed(self._model, feed)
        for _ in range(RESTARTS):
            try:
                return (yield from self._run_stages(names, variables))
            except ContextLostError:
                continue
        return (yield from self._run_stages(names, variables))

    def _run_stages(self, names: tuple[str, ...], feed: dict[str, Any]) -> Job[list[Any]]:
        variables, stage = feed, self._first_stage(names, feed)
        total, done = len(stage.places) or 1, 0.0
        while True:
            goal = 1 - len(stage.rest.nodes) / total
            variables = yield from within(stage.job(variables), done, goal)
            if not stage.rest.nodes:
                break
            stage, done = self._next_stage(stage, variables), goal
        self._last_shapes = {name: getattr(x, "shape", x) for name, x in feed.items()}
        scope = stage.rest.constants | variables
        # An array straight from the graph needs no copy, the first time that it is handed over.
        sources = {} if stage.host else {name: source for name, source, _ in stage.exports}
        outputs, seen = [], set()
        for name in names:
            source = sources.get(name)
            owned = isinstance(source, int) and source not in seen
            seen.add(source)
            outputs.append(hand_over(self._ports[name], scope[name], owned=owned))
        return outputs

    def _first_stage(self, names: tuple[str, ...], variables: dict[str, Any]) -> Stage:
        key = names, signature(variables)
        stage = self._plans.pop(key, None)
        if stage is None:
            overridden = len(variables) > len(self._model.inputs)
            source = self._model.body if overridden else self._work
            work = Work(needed_nodes(source.nodes, names), source.constants, names)
            stage = trace(work, variables, self.backend, self.precision)
        self._plans[key] = stage
        for old in list(self._plans)[:-PLANS_KEPT]:
            self._plans.pop(old, None)
        return stage

    def _next_stage(self, stage: Stage, variables: dict[str, Any]) -> Stage:
        following = stage.following
        if following is None or following.signature != signature(variables):
            following = stage.following = trace(stage.rest, variables, self.backend, self.precision)
        return following

    def _report(self, rows: list[Step], places: dict[Node, str]) -> Report:
        words: dict[str | None, str] = {"graph": self.backend, "host": "numpy"}
        nodes = self._model.body.nodes
        return Report(rows, [(node.label, words.get(places.get(node), "folded")) for node in nodes])
