"""The classifiers that are compared. Their settings are fixed, and tuned on no data."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from neuroserve_server.impute.cm_knn import SHORTLIST, learned_weights
from neuroserve_training.classical import CALIBRATION_FOLDS, Rows

Features = Literal["pixels", "texture", "embedding"]

FEATURES: tuple[Features, ...] = ("pixels", "texture", "embedding")
CLASSIFIERS = (
    *("tree", "lda", "qda", "logistic", "naive-bayes", "linear-svm", "rbf-svm"),
    *("knn-1", "knn-10", "knn-100", "cm-knn"),
)
STACK = "embedding-stack"  # the network's own bundle
_MOST_COMPONENTS = 40


@dataclass(frozen=True)
class Candidate:
    features: Features
    classifier: str

    @property
    def name(self) -> str:
        return f"{self.features}-{self.classifier}"

    @property
    def holds_rows(self) -> bool:
        return "knn" in self.classifier or self.classifier == "rbf-svm"

    @property
    def why_no_export(self) -> str | None:
        if self.holds_rows and self.features == "pixels":
            return "it would store training pictures"
        return "it solves a problem for each query" if self.classifier == "cm-knn" else None

    def fit(self, rows: Rows, truth: NDArray[np.intp], units: NDArray[Any]) -> Any:
        """`units` are the patients, whom an SVM's calibration keeps together."""
        counts, kind = np.bincount(truth), self.classifier
        enough = min(len(set(units[truth == label])) for label in set(truth)) > CALIBRATION_FOLDS
        groups = units if enough else np.arange(len(truth))
        folds = list(StratifiedGroupKFold(CALIBRATION_FOLDS).split(rows, truth, groups))
        steps: list[Any] = (
            [StandardScaler()] if self.features == "texture" and kind != "tree" else []
        )
        # These need more rows than features. So few components hold no single picture.
        most = max(1, min(_MOST_COMPONENTS, counts.min() // 3))
        if kind in ("lda", "qda", "cm-knn") and rows.shape[1] > most:
            steps.append(PCA(most, random_state=0))
        strength = 0.02 if self.features == "pixels" else 1.0  # for 5,625 features
        if kind == "linear-svm":
            last = LinearSVC(C=strength, tol=1e-2, random_state=0)
        elif kind == "rbf-svm" and self.features == "pixels":
            steps.append(_Kernel())
            last = SVC(kernel="precomputed")
        elif kind.startswith("knn"):
            last = KNeighborsClassifier(min(int(kind[4:]), len(rows)), algorithm="brute")
        else:
            last = {
                "tree": DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
                "lda": LinearDiscriminantAnalysis(),
                "qda": QuadraticDiscriminantAnalysis(reg_param=0.01),
                "logistic": LogisticRegression(C=5 * strength, tol=1e-3, max_iter=1000),
                "naive-bayes": GaussianNB(var_smoothing=1e-3),
                "rbf-svm": SVC(),
                "cm-knn": _CmKnn(),
            }[kind]
        if kind.endswith("svm"):
            last = CalibratedClassifierCV(last, cv=folds, ensemble=False)
        model = make_pipeline(*steps, last).fit(rows, truth)
        if kind != "lda":
            return model
        # skl2onnx would double the log odds of an LDA of two classes.
        return make_pipeline(*steps, softmax_model(last.coef_, last.intercept_))


def softmax_model(weight: NDArray[Any], bias: NDArray[Any]) -> LogisticRegression:
    """From a row for each class, or from one for the log odds of two."""
    if len(bias) == 2:
        weight, bias = np.diff(weight, axis=0), np.diff(bias)
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = weight, bias, np.arange(max(2, len(bias)))
    return model


class _Kernel(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """SVC's own RBF kernel, as one matrix product: many times as fast on thousands of pixels."""

    def fit(self, rows: Rows, truth: object = None) -> Self:
        self.rows_, self.gamma_ = rows, 1 / (rows.shape[1] * float(rows.var()))
        return self

    def transform(self, rows: Rows) -> Any:
        return rbf_kernel(rows, self.rows_, self.gamma_)


class _CmKnn(BaseEstimator):  # type: ignore[misc]
    """Zhang et al. 2017: the rows that rebuild a query vote, each with its learned weight."""

    def fit(self, rows: Rows, truth: NDArray[np.intp]) -> Self:
        self.rows_, self.votes_ = rows, np.eye(truth.max() + 1)[truth]
        self.search_ = NearestNeighbors(n_neighbors=min(SHORTLIST, len(rows))).fit(rows)
        return self

    def predict_proba(self, rows: Rows) -> Any:
        near = self.search_.kneighbors(rows, return_distance=False)
        weights = learned_weights(rows.astype(float), self.rows_.astype(float), near)
        return (weights[..., None] * self.votes_[near]).sum(1) / weights.sum(1, keepdims=True)
