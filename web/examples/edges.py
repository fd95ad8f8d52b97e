# `photo` is a float32 array of shape (3, height, width), from 0 to 1.
grey = photo.mean(axis=0, keepdims=True)

across = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
weight = np.stack([across, across.T])[:, None]  # (2, 1, 3, 3)

slopes = pyconv.conv2d(grey, weight, padding="same")
print(slopes.shape, "from", pyconv.device_info()["backend"])

show(np.hypot(*slopes).clip(0, 1), "Edges")
show(slopes, "Slopes")
