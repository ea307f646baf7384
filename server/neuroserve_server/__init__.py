"""The neuroserve gRPC server and the analysis behind it."""

import os

# Each is read once, when its library loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its lines are not JSON
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
