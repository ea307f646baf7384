"""python -m benchmarks.peers.triton_app BUNDLE PORT INSTANCES THREADS"""

import sys
from pathlib import Path

import numpy as np
from pytriton.decorators import sample
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

from benchmarks.peers.pipeline import MODEL, Pipeline

port, instances, threads = map(int, sys.argv[2:])
pipeline = Pipeline(Path(sys.argv[1]), threads)


@sample
def classify(picture: np.ndarray) -> dict[str, np.ndarray]:
    label, probabilities = pipeline(picture.tobytes())
    return {"label": label, "probabilities": probabilities}


config = TritonConfig(grpc_port=port, http_port=port + 1, metrics_port=port + 2)
with Triton(config=config) as triton:
    triton.bind(
        MODEL,
        [classify] * instances,
        [Tensor(name="picture", dtype=np.uint8, shape=(-1,))],
        [
            Tensor(name="label", dtype=bytes, shape=(1,)),
            Tensor(name="probabilities", dtype=np.float32, shape=(-1,)),
        ],
        config=ModelConfig(batching=False),
    )
    triton.serve()
