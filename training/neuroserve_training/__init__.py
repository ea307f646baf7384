"""Offline training, export and evaluation of neuroserve's models."""

import neuroserve_server  # noqa: F401  (turns onnxruntime's telemetry off before anything loads it)
