"""What a bundle says about itself, in manifest.json."""

import hashlib
from typing import Literal

from pydantic import BaseModel, Field

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
NETWORK_FILE = "network.onnx"
STACK_FILE = "stack.onnx"
NEIGHBORS_FILE = "neighbors.onnx"
GRADE_FILE = "grade.onnx"
CNN_MEMBER = "cnn"  # votes from inside the network; each other member has a file, NAME.onnx


class Preprocessing(BaseModel):
    head_pixels: int
    tissue_level: int


class Thresholds(BaseModel):
    """Where the model abstains."""

    close_vote_margin: float  # between the two most probable labels
    no_tumor_probability: float
    brain_mri_probability: float
    neighbor_distance: float


class DataSet(BaseModel):
    name: str
    cases: int
    patients: int | None


class Score(BaseModel):
    name: str
    value: float
    low: float
    high: float
    split_by: Literal["patient", "image"]


class Manifest(BaseModel):
    format_version: int
    name: str
    labels: list[str] = Field(min_length=2)
    members: list[str]
    preprocessing: Preprocessing
    thresholds: Thresholds
    sha256: dict[str, str]
    outlines: bool  # false if it was trained without masks
    holds_embeddings: bool  # of training slices: in the kNN and in the support vectors
    training_data: list[DataSet]
    quality: list[Score] = []

    @property
    def version(self) -> str:
        """A digest of all that decides an answer."""
        sums = [self.sha256[name] for name in sorted(self.sha256)]
        settings = [*self.thresholds.model_dump().values(), *self.labels]
        return hashlib.sha256(repr([sums, settings]).encode()).hexdigest()[:12]
