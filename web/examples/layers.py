from pyconv.layers import Conv2D

rng = np.random.default_rng(0)
first = Conv2D(8, 5, strides=2, padding="same", activation="relu")
second = Conv2D(12, 3, strides=2, padding="same", activation="tanh")
first.set_weights([rng.normal(0, 0.3, (5, 5, 3, 8)), np.zeros(8)])
second.set_weights([rng.normal(0, 0.2, (3, 3, 8, 12)), np.zeros(12)])

# A Tensor stays on the GPU from layer to layer.
x = pyconv.to_gpu(photo.transpose(1, 2, 0)[None] - 0.5)
y = second(first(x))

print(first, second, sep="\n")
show(y.numpy()[0].transpose(2, 0, 1), "Features")
