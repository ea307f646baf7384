"""Series with known gaps, and what tests read from an answer."""

import csv
import gzip
import io

import nibabel as nib
import numpy as np

from neuroserve import impute_output

METHODS = ("auto", "knn", "cm-knn", "lagged-knn", "fourier", "flk-nn", "cm-fft", "linear")


def sensors(rows=600, seed=0):
    """Five noisy views of a daily cycle and a slow drift."""
    random = np.random.default_rng(seed)
    sources = np.column_stack(
        [np.sin(np.arange(rows) * np.pi / 12), random.normal(0, 0.3, rows).cumsum()]
    )
    return 50 + sources @ random.normal(0, 3, (2, 5)) + random.normal(0, 0.2, (rows, 5))


def hidden(values, share=0.15, run=1, seed=1):
    draws = np.random.default_rng(seed).random((len(values) // run + 1, *values.shape[1:]))
    return np.where(np.repeat(draws < share, run, axis=0)[: len(values)], np.nan, values)


def error(filled, truth, holed):
    """The mean absolute error in the gaps, over each column's range."""
    spans = np.nanmax(truth, axis=0) - np.nanmin(truth, axis=0)
    errors = np.abs(filled - truth) / np.where(spans > 0, spans, 1)
    return errors[np.isnan(holed) & ~np.isnan(truth)].mean()


def rmse(filled, truth, where):
    return np.sqrt(np.mean((filled[where] - truth[where].astype(float)) ** 2))


def cells(answer, separator=","):
    text = impute_output(answer).content.decode()
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


def image(answer, kind="filled"):
    return nib.Nifti1Image.from_bytes(gzip.decompress(impute_output(answer, kind).content))
