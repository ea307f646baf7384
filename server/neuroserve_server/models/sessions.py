"""onnxruntime sessions. A call runs on the caller's thread, unless it asks for more."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from neuroserve_server.imaging.grid import CANVAS_PIXELS

NETWORK_OUTPUTS = ("masks", "embedding", "label", "sequence", "brain_mri")
_NETWORK_STRIDE = 32


class Session:
    """A model with one input."""

    def __init__(self, model: bytes, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def run(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        outputs: list[NDArray[Any]] = self._session.run(None, {self._input: values})
        return outputs

    def last_output(self, rows: NDArray[Any]) -> NDArray[np.float32]:
        """A classifier's probabilities, or a neighbor search's distances."""
        return self.run(rows)[-1]


@dataclass(frozen=True)
class Reading:
    """What the network makes of one slice. All but the embedding are probabilities."""

    masks: NDArray[np.uint8]  # channel, row, column; 255 is certain
    embedding: NDArray[np.float32]
    label: NDArray[np.float32]
    sequence: NDArray[np.float32]
    brain_mri: float


@dataclass(frozen=True)
class View:
    """How a slice is shown to the network."""

    mirrored: bool = False
    shift: int = 0  # pixels down and right, as far as the margin allows


PLAIN_VIEW = View()


class SliceNetwork:
    def __init__(self, model: bytes) -> None:
        self._session_for = cache(partial(Session, model))  # by the number of threads
        self._session_for(1)

    def read(
        self,
        image: NDArray[np.uint8],
        view: View = PLAIN_VIEW,
        *,
        masks_only: bool = False,
        threads: int = 1,
    ) -> Reading:
        """Read a (sequence, row, column) slice; one channel stands for a lone sequence.

        `masks_only` saves time with a smaller canvas, on which the votes are not calibrated.
        """
        sizes = image.shape[1:]
        least = 1 if masks_only else CANVAS_PIXELS
        sides = [-(-max(size, least) // _NETWORK_STRIDE) * _NETWORK_STRIDE for size in sizes]
        top, left = (
            min(max((side - size) // 2 + view.shift, 0), side - size)
            for side, size in zip(sides, sizes, strict=True)
        )
        window = np.s_[0, :, top : top + sizes[0], left : left + sizes[1]]
        direction = -1 if view.mirrored else 1
        canvas = np.zeros((1, 4, *sides), np.uint8)
        canvas[window] = image[:, :, ::direction]
        masks, embedding, label, sequence, brain_mri = self._session_for(threads).run(canvas)
        return Reading(
            masks[window][:, :, ::direction], embedding[0], label[0], sequence[0], brain_mri.item()
        )
