"""Finds out whether scikit-learn has renumbered the labels on their way to `fit`.

To predict probabilities, `cross_val_predict` replaces each distinct value of y by its rank, so an
abstention arrives as class 0. It passes no sign of that, and only its own frame holds the encoder.
"""

import inspect

from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelEncoder

from labelquorum.errors import InputError


def renumbering_of(kind: type) -> LabelEncoder | None:
    """Return the encoder, if a `cross_val_predict` of an estimator of this `kind` is the caller."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not inspect.unwrap(cross_val_predict).__code__:
        frame = frame.f_back
    if frame is None or not frame.f_locals.get("encode"):
        return None
    estimator = frame.f_locals["estimator"]
    if not isinstance(estimator[-1] if isinstance(estimator, Pipeline) else estimator, kind):
        return None
    if frame.f_locals["y"].ndim > 1:
        raise InputError(
            "cross_val_predict takes the columns of y for separate targets when it predicts "
            "probabilities. Use method='predict', or fit on each split of a KFold yourself."
        )
    return frame.f_locals.get("le")
