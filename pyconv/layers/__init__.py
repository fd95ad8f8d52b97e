"""Convolution layers with the arguments, configs and weight layouts of Keras 3.

>>> import numpy as np
>>> layer = Conv1D(filters=1, kernel_size=2, padding="causal", use_bias=False)
>>> layer.set_weights([np.ones((2, 1, 1))])
>>> layer(np.array([[[1], [2], [3]]])).ravel().tolist()
[1.0, 3.0, 5.0]
"""

from pyconv.layers.base import Layer
from pyconv.layers.dense import Conv1D, Conv2D, Conv3D
from pyconv.layers.depthwise import (
    DepthwiseConv1D,
    DepthwiseConv2D,
    SeparableConv1D,
    SeparableConv2D,
)
from pyconv.layers.transposed import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose

__all__ = [
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "DepthwiseConv1D",
    "DepthwiseConv2D",
    "Layer",
    "SeparableConv1D",
    "SeparableConv2D",
]
