"""ONNX export, INT8, the parity gate and bundle writing."""
