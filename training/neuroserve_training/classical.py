"""The scikit-learn models, each exported to ONNX and checked against its source."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from neuroserve_server.models.sessions import Session
from neuroserve_training.cnn.export import IR_VERSION, OPSET
from neuroserve_training.errors import ExportError

CALIBRATION_FOLDS = 3
_TOLERANCE = 1e-4
_NEIGHBORS = 15
_REFERENCES = 1000
_LEAST_SHRINKAGE = 0.05
_TIE = 1e-4  # of a distance

Rows = NDArray[np.float32]


@dataclass(frozen=True)
class Exported:
    onnx: bytes
    answers: Rows  # to the rows that it was checked on


def _calibrated(svm: SVC | LinearSVC) -> CalibratedClassifierCV:
    """Sigmoid calibration exports exactly; isotonic does not, and says nothing."""
    return CalibratedClassifierCV(svm, cv=CALIBRATION_FOLDS, ensemble=False)


def fit_members(
    embeddings: Rows, labels: NDArray[np.intp], check: Rows, *, borrowed: bool = False
) -> dict[str, Exported]:
    """A `borrowed` embedding was learned for other classes, and may barely show these."""
    # Distance weights export wrongly too.
    members = {
        "svm": _calibrated(SVC()),
        "knn": KNeighborsClassifier(_NEIGHBORS, algorithm="brute"),
    }
    steps = [_whitening(embeddings, labels)] if borrowed else []
    rows = steps[0].transform(embeddings) if steps else embeddings
    return {
        name: export(name, make_pipeline(*steps, member.fit(rows, labels)), check)
        for name, member in members.items()
    }


def _whitening(rows: Rows, labels: NDArray[np.intp]) -> PCA:
    """Evens out the spread within the classes, so that faint differences between them count."""
    means = np.array([rows[labels == label].mean(0) for label in range(labels.max() + 1)])
    spread = rows - means[labels]
    shrinkage = max(_LEAST_SHRINKAGE, ledoit_wolf_shrinkage(spread))
    # Rows of zeros change no direction, and give a small site all the components too.
    padded = np.vstack([spread, np.zeros((rows.shape[1],) * 2, np.float32)])
    pca = PCA(whiten=True, svd_solver="full").fit(padded)
    pca.explained_variance_ += shrinkage * pca.explained_variance_.mean() + 1e-9
    pca.mean_ = rows.mean(0)
    return pca


def fit_close_ups(features: Rows, labels: NDArray[np.intp], check: Rows) -> Exported:
    """An SVM is as accurate, but its probabilities come in steps, which tell the stack less."""
    passes = max(30, 20_000 // len(features))
    head = MLPClassifier(256, alpha=1, learning_rate_init=3e-4, max_iter=passes, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return export("vit", make_pipeline(StandardScaler(), head).fit(features, labels), check)


def fit_neighbors(embeddings: Rows, check: Rows) -> Exported:
    references = embeddings[:: max(1, len(embeddings) // _REFERENCES)]
    return export("neighbors", NearestNeighbors(n_neighbors=5, radius=None).fit(references), check)


def fit_stack(votes: Rows, labels: NDArray[np.intp]) -> Exported:
    """A soft margin makes it weigh every member."""
    model = _calibrated(LinearSVC(C=0.005)).fit(votes, labels, _halfway_even(labels))
    return export("stack", model, votes)


def fit_second_stack(votes: Rows, labels: NDArray[np.intp]) -> Exported:
    """Where the votes disagree, as they do here, a softmax is better calibrated than an SVM."""
    model = LogisticRegression(C=0.03, max_iter=500).fit(votes, labels, _halfway_even(labels))
    return export("second-stack", model, votes)


def _halfway_even(labels: NDArray[np.intp]) -> NDArray[np.float64]:
    """Weights that go halfway to classes that are equally common."""
    return np.asarray(np.sqrt(compute_sample_weight("balanced", labels)))


def fit_grade(features: Rows, is_high: NDArray[np.bool_]) -> Exported:
    model = LogisticRegression(C=3, class_weight="balanced").fit(features, is_high.astype(int))
    return export("grade", model, features)


def export(name: str, model: Any, check: Rows) -> Exported:
    last = model[-1] if isinstance(model, Pipeline) else model
    searches, classifies = hasattr(last, "kneighbors"), hasattr(last, "predict_proba")
    options = ({"optim": "cdist"} if searches else {}) | ({"zipmap": False} if classifies else {})
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        graph = to_onnx(
            model, check[:1], name=name, options={id(last): options}, target_opset={"": OPSET}
        )
    graph.ir_version = IR_VERSION
    content = graph.SerializeToString()
    answers = Session(content).last_output(check)
    expected = model.predict_proba(check) if classifies else model.kneighbors(check)[0]
    if not classifies:  # a root near zero magnifies rounding, so compare before it
        difference = float(np.abs(answers**2 - expected**2).max())
    else:
        difference = float(np.abs(answers - expected)[~_tied(model, last, check)].max(initial=0))
    if not difference <= _TOLERANCE:
        raise ExportError(f"The {name} differs from its ONNX export by {difference:.2g}.")
    return Exported(content, answers)


def _tied(model: Any, last: Any, rows: Rows) -> NDArray[np.bool_]:
    """The rows for which rounding decides who is a kNN's last neighbor."""
    if not isinstance(last, KNeighborsClassifier) or last.n_neighbors >= last.n_samples_fit_:
        return np.zeros(len(rows), bool)
    for _, step in getattr(model, "steps", [])[:-1]:
        rows = step.transform(rows)
    *_, inside, outside = last.kneighbors(rows, last.n_neighbors + 1)[0].T
    return np.asarray(outside - inside <= _TIE * outside)
