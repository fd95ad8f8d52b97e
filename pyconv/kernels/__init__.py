"""GLSL kernels: pure functions from layouts and geometry to shader text, one family per file."""
