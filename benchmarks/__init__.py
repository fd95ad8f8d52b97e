"""Times pyconv beside TensorFlow.js and onnxruntime-web. Run `python -m benchmarks --help`."""
