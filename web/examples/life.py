# Each generation is two convolutions; the board stays on the GPU.
board = np.random.default_rng(1).random((1, 1, 64, 96)) < 0.3
board = pyconv.to_gpu(board)

# A cell lives if twice its neighbours, plus itself, is 5, 6 or 7.
count = np.array([[2, 2, 2], [2, 1, 2], [2, 2, 2]])
weight = pyconv.to_gpu(np.stack([count, count])[:, None])
between = pyconv.to_gpu(np.reshape([1, -1], (1, 2, 1, 1)))
bias, step = [-4, -7], ("clip", 0, 1)

for _ in range(100):
    above = pyconv.conv2d(board, weight, bias, padding=1, activation=step)
    board = pyconv.conv2d(above, between)

print(int(board.numpy().sum()), "cells live after 100 generations")
show(board)
