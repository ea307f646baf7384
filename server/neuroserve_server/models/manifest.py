"""What a bundle says about itself, in manifest.json."""

import hashlib
from typing import Literal

from pydantic import BaseModel, Field, FiniteFloat

from neuroserve_server.models.labels import NO_TUMOR

FORMAT_VERSION = 1  # of an ensemble
LATEST_FORMAT_VERSION = 2  # adds the other kinds
MANIFEST_FILE = "manifest.json"
NETWORK_FILE = "network.onnx"
STACK_FILE = "stack.onnx"
NEIGHBORS_FILE = "neighbors.onnx"
GRADE_FILE = "grade.onnx"
CLASSIFIER_FILE = "classifier.onnx"
REGIONS_FILE = "regions.onnx"
VIT_FILE = "vit.onnx"
VIT_HEAD_FILE = "vit-head.onnx"
SECOND_STACK_FILE = "second-stack.onnx"
VIT_MEMBER = "vit"  # is not among the manifest's members, since it votes only when asked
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


class BaseManifest(BaseModel):
    format_version: int
    name: str
    labels: list[str] = Field(min_length=2)
    no_tumor_label: str = NO_TUMOR  # a site may have its own word for it, such as healthy
    sha256: dict[str, str]
    holds_embeddings: bool  # of training slices: in a kNN, or as support vectors
    training_data: list[DataSet]
    quality: list[Score] = []

    @property
    def version(self) -> str:
        """A digest of all that decides an answer."""
        sums = [self.sha256[name] for name in sorted(self.sha256)]
        return hashlib.sha256(repr([sums, self._settings()]).encode()).hexdigest()[:12]

    def _settings(self) -> list[object]:
        return [self.model_dump(mode="json", exclude=set(BaseManifest.model_fields)), *self.labels]


class Manifest(BaseManifest):
    """The network with the models that vote on its embedding."""

    kind: Literal["ensemble"] = "ensemble"
    members: list[str]
    preprocessing: Preprocessing
    thresholds: Thresholds
    outlines: bool  # false if it was trained without masks
    unoutlined: list[str] = []  # labels that came without a mask, such as a CSF leak

    def has_outline(self, label: str) -> bool:
        return label != self.no_tumor_label and label not in self.unoutlined

    def _settings(self) -> list[object]:
        return [*self.thresholds.model_dump().values(), *self.labels, *self.unoutlined]


class ClassicalManifest(BaseManifest):
    """One classifier on features of a slice. Its network tells a brain MRI from anything else."""

    kind: Literal["classical"] = "classical"
    features: Literal["pixels", "texture", "embedding"]
    columns: list[int] | None  # the features that were selected, or all
    classifier: str
    close_vote_margin: float
    brain_mri_probability: float


class Feature(BaseModel):
    """A column of a table. A gap stands for `center`, or for each category by its share."""

    name: str
    kind: Literal["number", "flag", "category"]
    center: FiniteFloat = 0
    scale: FiniteFloat = Field(1, gt=0)
    shares: dict[str, float] = {}


class RecordsManifest(BaseManifest):
    """A softmax network on the columns of a table."""

    kind: Literal["records"] = "records"
    features: list[Feature] = Field(min_length=1)
    risk_label: str
    label_column: str
    patient_column: str | None
    unnamed_columns: int | None  # how many the table had, if it had no header
    missing: list[str]  # the table's own marks for a gap
    table_sha256: str  # of all training rows at once, so that they are not scored again


AnyManifest = Manifest | ClassicalManifest | RecordsManifest
