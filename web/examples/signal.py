time = np.linspace(0, 1, 4000)
noise = np.random.default_rng(0).normal(0, 0.4, time.shape)
signal = np.sin(40 * time**2) + noise

window = np.hanning(101)
window /= window.sum()
smooth = pyconv.conv1d(signal[None], window[None, None], padding="same")

show(signal, "Noisy")
show(smooth, "Smooth")
