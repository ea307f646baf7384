"""What a peer does for a call. It runs in the peer's own environment.

It is the least that gives our probabilities: no limits, no decoder process and no outline.
"""

import io
import json
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from neuroserve_server.classify.close_up import SURE_AT_A_GLANCE, close_up
from neuroserve_server.imaging.grid import CANVAS_PIXELS, WorkingGrid
from neuroserve_server.imaging.volume import Geometry, Volume

MODEL = "brain-tumor"
_PARTS = ("network", "svm", "knn", "neighbors", "stack", "vit", "vit-head", "second-stack")


def canvas_of(picture: bytes) -> np.ndarray:
    pixels = np.asarray(Image.open(io.BytesIO(picture)).convert("L"), np.float32)[None]
    grid, head = WorkingGrid.around_head(Volume(pixels, Geometry.unoriented()))
    image = grid.take(pixels, head)[0]
    top, left = ((CANVAS_PIXELS - size) // 2 for size in image.shape)
    canvas = np.zeros((1, 4, CANVAS_PIXELS, CANVAS_PIXELS), np.uint8)
    canvas[..., top : top + image.shape[0], left : left + image.shape[1]] = image
    return canvas


class Pipeline:
    def __init__(self, bundle: Path, threads: int) -> None:
        """`threads` is onnxruntime's for each call; 0 is its default."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._labels = json.loads((bundle / "manifest.json").read_bytes())["labels"]
        self._sessions = {
            part: onnxruntime.InferenceSession(bundle / f"{part}.onnx", options) for part in _PARTS
        }
        self._inputs = {part: one.get_inputs()[0].name for part, one in self._sessions.items()}

    def __call__(self, picture: bytes) -> tuple[np.ndarray, np.ndarray]:
        probabilities = self.infer(canvas_of(picture))
        return np.array([self._labels[probabilities.argmax()].encode()], object), probabilities

    def infer(self, canvas: np.ndarray) -> np.ndarray:
        """Bare onnxruntime, on a ready tensor."""
        masks, embedding, cnn, *_ = self._run("network", canvas)
        svm, knn, _ = (self._run(part, embedding)[-1] for part in ("svm", "knn", "neighbors"))
        probabilities = self._join("stack", cnn, svm, knn)
        is_sound = self._labels[probabilities.argmax()] == "no_tumor"
        if probabilities.max() >= SURE_AT_A_GLANCE and not is_sound:
            return probabilities
        (features,) = self._run("vit", close_up(canvas[0, 0], masks[0])[None])
        return self._join("second-stack", cnn, svm, knn, self._run("vit-head", features)[-1])

    def _join(self, stack: str, *votes: np.ndarray) -> np.ndarray:
        return self._run(stack, np.log(np.hstack(votes) + 0.005))[-1][0]

    def _run(self, part: str, values: np.ndarray) -> list[np.ndarray]:
        return self._sessions[part].run(None, {self._inputs[part]: values})
