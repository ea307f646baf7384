import numpy as np
import pytest

from tests.support import missing, need_module

need_module("torch")

import torch  # noqa: E402
from huggingface_hub import hf_hub_download  # noqa: E402

from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED  # noqa: E402
from neuroserve_server.models.sessions import Session  # noqa: E402
from neuroserve_training.cnn import export  # noqa: E402
from neuroserve_training.cnn.network import Network  # noqa: E402
from neuroserve_training.slices import Slice  # noqa: E402
from neuroserve_training.start import transformer_from  # noqa: E402


def test_the_rewritten_graph_gives_the_same_masks_at_any_size(monkeypatch):
    torch.manual_seed(0)
    network, rng = Network(2), np.random.default_rng(0)
    torch.nn.init.normal_(network.decoder.fine.weight, std=2)
    slices = [Slice(rng.integers(0, 255, (4, 64, 64), np.uint8), 0, 0, np.zeros(0, bool))]
    fast = Session(export.export_int8(network, slices))
    monkeypatch.setattr(export, "with_fast_enlarging", lambda model: model)
    plain = Session(export.export_int8(network, slices))
    image = rng.integers(0, 255, (1, 4, 96, 160), np.uint8)
    expected = plain.run(image)[0].astype(int)
    assert expected.std() > 20
    assert fast.run(image)[0] == pytest.approx(expected, abs=1)


def test_the_published_transformer_exports_to_the_shipped_one(picture):
    try:
        weights = hf_hub_download("facebook/dinov2-small", "model.safetensors")
    except OSError:
        missing("a download from Hugging Face")
    shipped = Session((SHIPPED / DEFAULT_MODEL / "vit.onnx").read_bytes())
    exported = Session(transformer_from(weights))
    corners = (picture[None, n : n + 112, n : n + 112] for n in (10, 40))
    (ours, theirs), (_, other) = ([s.last_output(c) for s in (exported, shipped)] for c in corners)
    assert np.abs(ours - theirs).mean() < 0.2 * np.abs(other - theirs).mean()
