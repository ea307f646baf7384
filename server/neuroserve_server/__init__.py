"""The neuroserve gRPC server and the analysis behind it."""

import os

# Each is read once, when its library loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its lines are not JSON
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # else it spins on every core of the host
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
