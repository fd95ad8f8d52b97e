"""GPU convolutions and conv nets for Python in the browser."""
