"""A ResNet-18 encoder with a light mask decoder and heads on one embedding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from neuroserve_server.imaging.regions import CORE, WHOLE
from neuroserve_server.imaging.study import Sequence

EMBEDDING_SIZE = 128
LABEL_GAIN = 8  # on the embedding, whose length is 1
MASK_CHANNELS = 4


class Outputs(NamedTuple):
    """All but the embedding are logits."""

    masks: Tensor
    embedding: Tensor
    label: Tensor
    sequence: Tensor
    brain_mri: Tensor
    coarse_masks: Tensor  # at an eighth of the resolution; they steer the pooling


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


def _unit(inputs: int, outputs: int, size: int = 3) -> nn.Sequential:
    return nn.Sequential(_conv(inputs, outputs, size), nn.BatchNorm2d(outputs), nn.ReLU(True))


def _doubled(features: Tensor) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):  # it would go to float32
        return F.interpolate(features, scale_factor=2.0)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = _conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = _conv(outputs, outputs), nn.BatchNorm2d(outputs)
        shortcut = [_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), True)))
        return F.relu(residual + self.downsample(x), True)


class Encoder(nn.Module):
    """Its parameters have the names that published ResNet-18 weights use."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(len(Sequence), 64, 7, 2), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Block(64, 64), _Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128), _Block(128, 128))
        self.layer3 = nn.Sequential(_Block(128, 256), _Block(256, 256))
        self.layer4 = nn.Sequential(_Block(256, 512), _Block(512, 512))

    def load_imagenet(self, weights: dict[str, Tensor]) -> None:
        """Each sequence starts with the gray part of the color filters."""
        state = {name: value for name, value in weights.items() if not name.startswith("fc.")}
        gray = state["conv1.weight"].sum(1, keepdim=True)
        state["conv1.weight"] = gray.repeat(1, len(Sequence), 1, 1) / len(Sequence)
        self.load_state_dict(state)

    def forward(self, image: Tensor) -> list[Tensor]:
        half = F.relu(self.bn1(self.conv1(image)), True)
        quarter = self.layer1(F.max_pool2d(half, 3, 2, 1))
        eighth = self.layer2(quarter)
        sixteenth = self.layer3(eighth)
        return [half, quarter, eighth, sixteenth, self.layer4(sixteenth)]


class _Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.from32, self.from16 = _unit(512, 128, 1), _unit(256, 128, 1)
        self.from8, self.from2 = _unit(128, 96, 1), _unit(64, 32, 1)
        self.at16, self.at8 = _unit(128, 96), _unit(96, 64)
        self.at4 = nn.Sequential(_unit(64, 64), _unit(64, 32))
        self.at2 = _unit(32, 32)
        self.coarse = nn.Conv2d(64, MASK_CHANNELS, 1)
        self.fine = nn.Conv2d(32, 4 * MASK_CHANNELS, 3, padding=1)
        for bias in (self.coarse.bias, self.fine.bias):
            assert bias is not None
            nn.init.constant_(bias, -3.0)  # most of a slice is background

    def forward(self, features: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        half, quarter, eighth, sixteenth, deepest = features
        at16 = self.at16(_doubled(self.from32(deepest)) + self.from16(sixteenth))
        at8 = self.at8(_doubled(at16) + self.from8(eighth))
        at4 = self.at4(_doubled(at8) + quarter)
        at2 = self.at2(_doubled(at4) + self.from2(half))
        return F.pixel_shuffle(self.fine(at2), 2), self.coarse(at8), at8


class _Heads(nn.Module):
    """Holds the divisions, so it stays in float32 when the rest is quantized."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.2)
        self.embed = nn.Linear(512 + 256 + 64 + 2, EMBEDDING_SIZE)
        self.label = nn.Linear(EMBEDDING_SIZE, classes)
        self.sequence = nn.Linear(512, len(Sequence))
        self.brain_mri = nn.Linear(512, 1)

    def forward(
        self, deepest: Tensor, sixteenth: Tensor, at8: Tensor, coarse: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        tumor = coarse[:, WHOLE : CORE + 1].detach().float().sigmoid()
        weight = tumor[:, 1:] + 0.25 * tumor[:, :1]

        def pooled(features: Tensor, weight: Tensor) -> Tensor:
            return (features * weight).sum((2, 3)) / (weight.sum((2, 3)) + 0.25)

        scene = deepest.float().mean((2, 3))
        parts = [scene, pooled(sixteenth, F.avg_pool2d(weight, 2)), pooled(at8, weight)]
        joined = torch.cat([self.dropout(torch.cat(parts, 1)), 3 * tumor.amax((2, 3))], 1)
        embedding = F.normalize(self.embed(joined).float())
        label = self.label(LABEL_GAIN * embedding)
        return embedding, label, self.sequence(scene), self.brain_mri(scene)


class Network(nn.Module):
    """Reads (batch, sequence, row, column) with tissue near 1 and sides that 32 divides.

    An absent sequence is zeros. A lone one, named or not, fills all four channels.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder, self.decoder, self.heads = Encoder(), _Decoder(), _Heads(classes)

    def forward(self, image: Tensor) -> Outputs:
        features = self.encoder(image)
        masks, coarse, at8 = self.decoder(features)
        embedding, label, sequence, brain_mri = self.heads(features[4], features[3], at8, coarse)
        return Outputs(masks, embedding, label, sequence, brain_mri, coarse)
