"""Tests of ONNX models: the reader, the operators, the passes and whole networks."""
