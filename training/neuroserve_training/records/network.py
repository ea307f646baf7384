"""The softmax network. Many small ones train at once, side by side in one tensor."""

import io
import warnings

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from neuroserve_server.models.sessions import Session
from neuroserve_training.cnn.export import OPSET
from neuroserve_training.errors import ExportError

_HIDDEN = 12
_ROUNDS = 2  # for which a recurrent layer is fed its own state
_STEPS = 150
_ROWS_AT_ONCE = 2048
_RATE = 0.05


class Networks(nn.Module):
    """`sees` is (network, input): 1 for each input that a network may use."""

    def __init__(self, sees: Tensor, classes: int, recurrent: bool) -> None:
        super().__init__()
        count, inputs = sees.shape
        random = torch.Generator().manual_seed(0)

        def weights(rows: int, columns: int, spread: float) -> nn.Parameter:
            return nn.Parameter(spread * torch.randn(count, rows, columns, generator=random))

        self.sees, self.rounds = sees[..., None], _ROUNDS * recurrent
        self.first, self.first_bias = weights(inputs, _HIDDEN, 0.05), weights(1, _HIDDEN, 0.3)
        self.last, self.last_bias = weights(_HIDDEN, classes, 0.1), weights(1, classes, 0)
        self.again = weights(_HIDDEN, _HIDDEN, 0.1 * recurrent)

    def forward(self, rows: Tensor) -> Tensor:
        """Logits by network, row and class."""
        fed = rows @ (self.first * self.sees) + self.first_bias
        state = fed.tanh()
        for _ in range(self.rounds):
            state = (fed + state @ self.again).tanh()
        return state @ self.last + self.last_bias

    def penalty(self) -> Tensor:
        squares = [w.square().sum((1, 2)) for w in (self.first, self.last, self.again)]
        return torch.stack(squares).sum(0) / 2


def train(
    rows: NDArray[np.float32],
    labels: NDArray[np.intp],
    sees: NDArray[np.bool_],
    learns: NDArray[np.bool_],
    decays: list[float],
    recurrent: bool,
) -> Networks:
    """`learns` is (network, row). A decay weighs the squared weights against the summed loss."""
    networks = Networks(torch.tensor(sees).float(), int(labels.max()) + 1, recurrent)
    inputs, truth = torch.tensor(rows), nn.functional.one_hot(torch.tensor(labels))
    counts = torch.tensor(learns.sum(1))
    shares, decay = torch.tensor(learns) / counts[:, None], torch.tensor(decays) / counts
    optimizer = torch.optim.Adam(networks.parameters(), _RATE, (0.9, 0.99), fused=True)
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    batches = order.tensor_split(-(-len(rows) // _ROWS_AT_ONCE))
    steps = max(_STEPS, 5 * len(batches))
    for step in range(steps):
        at = batches[step % len(batches)]
        optimizer.param_groups[0]["lr"] = _RATE * min(1, 2 - 2 * step / steps)
        # With classes in the middle, the softmax runs along whole rows and takes a tenth as long.
        chances = networks(inputs[at]).mT.contiguous().log_softmax(1)
        wrong = -(chances * truth[at].T).sum(1) * shares[:, at]
        (len(batches) * wrong.sum() + (decay * networks.penalty()).sum()).backward()
        optimizer.step()
        optimizer.zero_grad()
    return networks.requires_grad_(False)


class Calibrated(nn.Module):
    """The mean of the networks' logits, at a temperature."""

    def __init__(self, networks: Networks, temperature: float) -> None:
        super().__init__()
        self.networks, self.temperature = networks, temperature

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.networks(rows)
        return (logits.mean(0) / self.temperature).softmax(1)

    def export(self, check: NDArray[np.float32]) -> bytes:
        file = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self,
                (torch.zeros(2, check.shape[1]),),
                file,  # type: ignore[arg-type]
                input_names=["rows"],
                output_names=["probabilities"],
                dynamic_axes={name: {0: "records"} for name in ("rows", "probabilities")},
                opset_version=OPSET,
                dynamo=False,
            )
        served = Session(file.getvalue()).last_output(check)
        if not (difference := abs(served - self(torch.tensor(check)).numpy()).max()) <= 1e-4:
            raise ExportError(f"The network differs from its ONNX export by {difference:.2g}.")
        return file.getvalue()
