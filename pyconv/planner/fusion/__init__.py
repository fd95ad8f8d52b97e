"""Passes that give a graph the same results in fewer draws."""

from __future__ import annotations

from pyconv.core.graph import Graph
from pyconv.planner.fusion.absorbing import absorb
from pyconv.planner.fusion.gates import recognise_gate
from pyconv.planner.fusion.rewriting import rewrite
from pyconv.planner.fusion.sharing import share_constant


def fuse(graph: Graph) -> Graph:
    """Fold scales, biases, padding, residuals and activations into the operations beside them.

    >>> from pyconv.core.activations import Activation
    >>> from pyconv.core.graph import apply, placeholder
    >>> from pyconv.core.operations import Elementwise
    >>> x = placeholder((4,))
    >>> gate = apply(Elementwise(activation=Activation("sigmoid")), x)
    >>> (y,) = fuse(Graph((x,), (apply(Elementwise("multiply"), x, gate),))).outputs
    >>> y.operation.activation.name, y.operands == (x,)
    ('silu', True)
    """
    for rule in (recognise_gate, absorb, share_constant):
        graph = rewrite(graph, rule)
    return graph
