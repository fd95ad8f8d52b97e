rng = np.random.default_rng(0)
x = rng.normal(size=(1, 16, 32, 32))
weight = rng.normal(size=(16, 16, 3, 3))

print(pyconv.compare(x, weight, padding="same"))
