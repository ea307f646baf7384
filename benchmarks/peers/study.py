"""A four-sequence study, file to mask, beside one forward pass of MONAI's BraTS network."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from monai.networks.nets import SegResNet

from benchmarks.latency import median_ms
from benchmarks.processes import tree_bytes
from neuroserve import Client
from tests.support import running_server


def monai_seconds() -> float:
    """The layout of the `brats_mri_segmentation` bundle, in the faster of two memory formats."""
    network = SegResNet(3, 16, 4, 3, blocks_down=(1, 2, 2, 4), blocks_up=(1, 1, 1)).eval()
    times = []
    for layout in (torch.contiguous_format, torch.channels_last_3d):
        study = torch.randn(1, 4, 240, 240, 160).contiguous(memory_format=layout)
        network.to(memory_format=layout)
        with torch.inference_mode():
            network(study[..., :32, :32, :32])
            started = time.perf_counter()
            network(study)
        times.append(time.perf_counter() - started)
    return min(times)


def our_seconds_and_bytes(study: Path) -> tuple[float, int]:
    """The memory is the peak of the server and its decoders together."""
    with running_server() as server, Client(server.address) as client:
        seconds = median_ms(lambda: client.segment(study), 5) / 1000
        with ThreadPoolExecutor(1) as aside:
            call, peak = aside.submit(client.segment, study), 0
            while not call.done():
                peak = max(peak, tree_bytes(server.process.pid))
    return seconds, peak
