"""The shipped ensemble as torch.onnx and skl2onnx export it when given no options."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from skl2onnx import to_onnx
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.models.sessions import Session
from neuroserve_training.cnn.export import IR_VERSION, OPSET, export_float
from neuroserve_training.cnn.restore import restore
from neuroserve_training.transformer import Transformer


def with_float_networks(bundle: Path, out: Path, canvases: list[np.ndarray]) -> Path:
    shutil.copytree(bundle, out)
    images = torch.tensor(np.concatenate(canvases)) / TISSUE_LEVEL
    network = restore((bundle / "network.onnx").read_bytes(), images)
    export_float(network, out / "network.onnx")
    weights = hf_hub_download("facebook/dinov2-small", "model.safetensors", local_files_only=True)
    Transformer(load_file(weights)).export_float(out / "vit.onnx")
    return out


def with_default_searches(bundle: Path, out: Path) -> Path:
    shutil.copytree(bundle, out)
    svm = Session((bundle / "svm.onnx").read_bytes())
    searches = {"knn": KNeighborsClassifier(15), "neighbors": NearestNeighbors(radius=None)}
    for name, search in searches.items():
        stored = onnx.load(bundle / f"{name}.onnx").graph.initializer
        rows = max(map(onnx.numpy_helper.to_array, stored), key=np.size)
        search.fit(rows, svm.last_output(rows).argmax(1))
        options = {"zipmap": False} if name == "knn" else None
        model = to_onnx(search, rows[:1], options=options, target_opset={"": OPSET})
        model.ir_version = IR_VERSION
        onnx.save(model, out / f"{name}.onnx")
    return out
