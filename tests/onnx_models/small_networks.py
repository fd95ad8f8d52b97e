"""One small model for each kind of network and exporter's habit, with a feed for it."""

import numpy as np

from tests.onnx_models.building import build, normal


def _norm(channels, prefix=""):
    names = (f"{prefix}{name}" for name in ("scale", "shift", "mean", "variance"))
    values = [normal(channels, seed=seed) for seed in range(4)]
    return dict(zip(names, [*values[:3], np.abs(values[3]) + 0.5], strict=True))


def classifier():
    """Unfolded batch norm, a residual, squeeze and excitation, a channel shuffle, a free batch."""
    text = """(float[N, 3, 12, 12] x) => (float[N, 5] y) {
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w1)
        b = BatchNormalization(a, scale, shift, mean, variance)
        c = HardSwish(b)
        d = Conv<group=8, auto_pad="SAME_UPPER">(c, w2, b2)
        e = Add(d, c)
        pooled = GlobalAveragePool(e)
        mixed = Conv(pooled, w3)
        gate = HardSigmoid(mixed)
        f = Mul(e, gate)
        size = Shape(f)
        batch = Slice(size, zero, one)
        plane = Slice(size, two, four)
        grouped = Concat<axis=0>(batch, two, four, plane)
        g = Reshape(f, grouped)
        h = Transpose<perm=[0,2,1,3,4]>(g)
        i = Reshape(h, size)
        j = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(i)
        k = Flatten(j)
        l = Gemm<transB=1>(k, w4, b4)
        y = Softmax(l) }"""
    weights = {"w1": normal(8, 3, 3, 3) / 5, "w2": normal(8, 1, 3, 3) / 3, "b2": normal(8)}
    weights |= {"w3": normal(8, 8, 1, 1), "w4": normal(5, 72) / 20, "b4": normal(5), **_norm(8)}
    numbers = {"zero": [0], "one": [1], "two": [2], "four": [4]}
    return build(text, **weights, **numbers), {"x": normal(2, 3, 12, 12)}


def unet():
    """Instance norm, reflection, a transposed convolution, resizing and a join."""
    text = """(float[1, 2, H, W] x) => (float[1, 1, H2, W2] y) {
        a = Pad<mode="reflect">(x, pads)
        b = Conv(a, w1)
        c = InstanceNormalization(b, scale, shift)
        d = PRelu(c, slope)
        e = AveragePool<kernel_shape=[2,2], strides=[2,2]>(d)
        f = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(e, w2)
        g = Resize<mode="linear">(e, "", twice)
        h = Concat<axis=1>(d, f, g)
        i = Conv(h, w3)
        y = DepthToSpace<blocksize=2, mode="CRD">(i) }"""
    weights = {"w1": normal(6, 2, 3, 3), "w2": normal(6, 3, 3, 3), "w3": normal(4, 15, 1, 1)}
    weights |= {"scale": normal(6), "shift": normal(6, seed=1), "slope": normal(6, 1, 1)}
    numbers = {"pads": [0, 0, 1, 1, 0, 0, 1, 1], "twice": [1.0, 1.0, 2.0, 2.0]}
    return build(text, **weights, **numbers), {"x": normal(1, 2, 8, 10)}


def channels_last():
    """Bytes in, as from tf2onnx: transposes around each convolution, and layer norm."""
    text = """(uint8[N, 9, 9, 3] x) => (float[N, 4] y) {
        a = Cast<to=1>(x)
        b = Div(a, full)
        c = Pad(b, pads)
        d = Transpose<perm=[0,3,1,2]>(c)
        e = Conv<strides=[2,2]>(d, w1)
        f = Transpose<perm=[0,2,3,1]>(e)
        g = Add(f, b1)
        h = Clip(g, low, high)
        i = LayerNormalization(h, scale, b1)
        j = MatMul(i, w2)
        k = Add(b2, j)
        l = Gelu(k)
        y = ReduceMean<keepdims=0>(l, plane) }"""
    weights = {"w1": normal(6, 3, 3, 3), "b1": normal(6), "scale": normal(6, seed=1)}
    weights |= {"w2": normal(6, 4), "b2": normal(4), "full": 255.0, "low": 0.0, "high": 6.0}
    image = np.random.default_rng(0).integers(0, 256, (2, 9, 9, 3), np.uint8)
    return build(text, **weights, pads=[0, 0, 0, 0, 0, 1, 1, 0], plane=[1, 2]), {"x": image}


def detector():
    """Boxes decoded on the GPU, then suppression, whose result has a size that the data decides."""
    text = """(float[1, 3, 8, 8] x) => (float[K, 4] found, int64[K] labels, float[1, 2, 3] best) {
        a = Conv<strides=[2,2]>(x, w)
        b = Reshape(a, rows)
        centres, sizes, logits = Split<axis=1>(b, parts)
        extents = Exp(sizes)
        joined = Concat<axis=1>(centres, extents)
        boxes = Transpose<perm=[0,2,1]>(joined)
        scores = Sigmoid(logits)
        kept = NonMaxSuppression<center_point_box=1>(boxes, scores, three, overlap, least)
        labels = Gather<axis=1>(kept, one)
        indices = Gather<axis=1>(kept, two)
        plain = Squeeze(boxes)
        chosen = Gather(plain, indices)
        found = Mul(chosen, overlap)
        best, places = TopK(scores, three) }"""
    numbers = {"rows": [1, 6, -1], "parts": [2, 2, 2], "one": 1, "two": 2, "three": [3]}
    model = build(text, w=normal(6, 3, 2, 2) / 4, overlap=[0.3], least=[0.6], **numbers)
    return model, {"x": normal(1, 3, 8, 8)}


def text_reader():
    """A recurrent layer between convolution and product, and a skip that stays on the GPU."""
    text = """(float[N, 2, T] x) => (float[T, N, 5] y, int64[T, N] letters) {
        a = Conv<pads=[2,0], dilations=[2]>(x, w1)
        b = Transpose<perm=[2,0,1]>(a)
        skip = Tanh(b)
        c = LSTM<hidden_size=3, direction="bidirectional">(b, w, r, bias)
        d = Transpose<perm=[0,2,1,3]>(c)
        size = Shape(d)
        front = Slice(size, zero, two)
        merged = Concat<axis=0>(front, rest)
        e = Reshape(d, merged)
        f = Add(e, skip)
        g = MatMul(f, w2)
        y = LogSoftmax(g)
        letters = ArgMax<axis=2, keepdims=0>(y) }"""
    weights = {"w1": normal(6, 2, 2), "w": normal(2, 12, 6), "r": normal(2, 12, 3)}
    weights |= {"bias": normal(2, 24), "w2": normal(6, 5)}
    return build(text, **weights, zero=[0], two=[2], rest=[-1]), {"x": normal(2, 2, 7)}


def quantized():
    """Quantise and dequantise pairs around a convolution, then an integer convolution."""
    text = """(float[1, 3, 6, 6] x) => (uint8[1, 4, 2, 2] y) {
        a = QuantizeLinear(x, step, middle)
        b = DequantizeLinear(a, step, middle)
        weight = DequantizeLinear<axis=0>(w1, steps)
        c = Conv(b, weight)
        d = QuantizeLinear(c, step, middle)
        e = MaxPool<kernel_shape=[2,2], strides=[2,2]>(d)
        y = QLinearConv(e, step, middle, w2, fine, none, step, middle) }"""
    weights = {
        "w1": (normal(4, 3, 3, 3) * 8).astype("i1"),
        "w2": (normal(4, 4, 1, 1) * 8).astype("i1"),
    }
    weights |= {"steps": [0.0131, 0.0217, 0.0173, 0.0311], "step": 0.05, "fine": 0.0317}
    model = build(text, **weights, middle=np.uint8(128), none=np.int8(0))
    return model, {"x": normal(1, 3, 6, 6)}


def structured():
    """Functions with attributes, a branch on a shape, and a branch on the data."""
    text = """(float[N, 2, 5, 5] x) => (float[N, 2, 5, 5] y) {
        a = local.Block<slope=0.3>(x, w)
        b = local.Block(a, w)
        batch = Shape<end=1>(b)
        single = Equal(batch, one)
        c = If(single) <
            then_branch = alone () => (float[] t) { t = Relu(b) },
            else_branch = many () => (float[] e) { e = Conv<pads=[1,1,1,1]>(b, w) } >
        total = ReduceSum<keepdims=0>(c)
        positive = Greater(total, zero)
        y = If(positive) <
            then_branch = up () => (float[] u) { u = Add(c, a) },
            else_branch = down () => (float[] d) { d = Sub(c, a) } > }
    <domain: "local", opset_import: ["": 21]>
    Block <slope: float = 0.1> (x, w) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, w)
        y = LeakyRelu<alpha: float = @slope>(a) }"""
    return build(text, w=normal(2, 2, 3, 3), one=[1], zero=0.0), {"x": normal(2, 2, 5, 5)}


def modulated():
    """A convolution whose weight the network computes, then a warp by a predicted grid."""
    text = """(float[1, 3, 6, 6] x, float[1, 3, 1, 1] style) => (float[1, 3, 4, 4] y) {
        weight = Mul(w, style)
        a = Conv(x, weight)
        b = Tanh(a)
        grid = Transpose<perm=[0,2,3,1]>(b)
        y = GridSample(x, grid) }"""
    feed = {"x": normal(1, 3, 6, 6), "style": normal(1, 3, 1, 1)}
    return build(text, w=normal(2, 3, 3, 3) / 5), feed


def old_volume():
    """Opset 7 in 3-D, where pads, slices, scales, axes and bounds are attributes."""
    text = """(float[1, 2, 4, 5, 6] x) => (float[1, 2, 6, 40] y) {
        a = Pad<pads=[0,0,1,0,0,0,0,0,1,0], value=0.5>(x)
        b = Conv(a, w)
        c = Clip<min=-1.0, max=2.0>(b)
        d = Upsample<scales=[1.0,1.0,2.0,2.0,2.0]>(c)
        e = Slice<starts=[1,-7], ends=[7,-2], axes=[2,4]>(d)
        f, g = Split<axis=1, split=[2,1]>(e)
        h = Softmax<axis=3>(f)
        i = Mul(h, g)
        j = Dropout<ratio=0.5>(i)
        y = Reshape(j, shape) }"""
    model = build(text, opset=7, w=normal(3, 2, 2, 3, 2), shape=[0, 0, 0, -1])
    return model, {"x": normal(1, 2, 4, 5, 6)}


WHOLLY_ON_GPU = (classifier, unet, channels_last, quantized, old_volume)
NETWORKS = (*WHOLLY_ON_GPU, detector, text_reader, structured, modulated)
