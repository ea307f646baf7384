"""python -m benchmarks.peers.kserve_app BUNDLE PORT INSTANCES THREADS"""

import asyncio
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.peers.pipeline import MODEL, Pipeline

bundle, port, instances, threads = Path(sys.argv.pop(1)), *(int(sys.argv.pop(1)) for _ in range(3))

import kserve  # noqa: E402  (it parses the command line on import)


class Classifier(kserve.Model):
    def __init__(self) -> None:
        super().__init__(MODEL)
        self._pipeline = Pipeline(bundle, threads)
        self._pool = ThreadPoolExecutor(instances)
        self.ready = True

    async def predict(
        self, payload: kserve.InferRequest, headers: dict[str, str] | None = None
    ) -> kserve.InferResponse:
        picture = payload.inputs[0].as_numpy().tobytes()
        if instances > 1:
            label, votes = await asyncio.wrap_future(self._pool.submit(self._pipeline, picture))
        else:
            label, votes = self._pipeline(picture)
        outputs = [
            kserve.InferOutput("label", [1], "BYTES", label.tolist()),
            kserve.InferOutput("probabilities", [len(votes)], "FP32", votes.tolist()),
        ]
        return kserve.InferResponse(payload.id or "", MODEL, outputs)


server = kserve.ModelServer(http_port=port + 1, grpc_port=port, enable_latency_logging=False)
for name in ("kserve", "kserve.trace"):
    logging.getLogger(name).setLevel(logging.WARNING)
server.start([Classifier()])
