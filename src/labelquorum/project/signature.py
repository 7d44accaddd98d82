"""The signature and the input example of a model in MLflow."""

import base64
import io
from typing import Any

import pandas as pd
import PIL.Image
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import AnyType, Array

from labelquorum.model import Model

MAX_WIDTH = 2048  # of a matrix whose columns a signature lists
EXAMPLE_CELLS: dict[str, Any] = {
    "text": "An example.",
    **dict.fromkeys(["columns", "numbers"], 0.0),
    **dict.fromkeys(["categories", "codes"], "example"),
    "booleans": "true",
    **dict.fromkeys(["dates", "day-first dates", "month-first dates"], "2000-01-01"),
}


def input_example(model: Model) -> pd.DataFrame:
    """Return a request of one made-up item, so that it shows none of the user's."""
    roles, featurizer = model.columns, model.featurizer
    row = {name: cell for role, cell in EXAMPLE_CELLS.items() for name in roles.get(role, [])}
    if featurizer.kind == "images" and not featurizer.width_given:
        picture = io.BytesIO()
        PIL.Image.new("RGB", (32, 32)).save(picture, "PNG")
        row["image"] = base64.b64encode(picture.getvalue()).decode()
    has_attributes = model.graph is None or model.graph.has_attributes
    if featurizer.width_given and has_attributes and "columns" not in roles:
        first, *others = roles.get("list", ["features"])
        row |= {first: [0.0] * featurizer.width_given} | {name: [] for name in others}
    return pd.DataFrame([{"id": "example"} | row])


def signature(model: Model, example: pd.DataFrame, accepts: bool) -> ModelSignature:
    """Describe the labels, and every column that a request may have.

    MLflow drops the columns that a signature lacks, and numbers those of a list or a matrix. So
    each input is optional, and the model checks their types itself.
    """
    outputs = [ColSpec(AnyType(), "id"), ColSpec(DataType.string, "label")]
    numbers = ["confidence", *(f"p_{name}" for name in model.classes)]
    if accepts:
        outputs.append(ColSpec(DataType.boolean, "accepted"))
    if model.calibration:
        outputs.append(ColSpec(Array(DataType.string), "label_set"))
        numbers += ["confidence_lower", "confidence_upper"] if model.calibration.has_gold else []
    outputs += [ColSpec(DataType.double, name) for name in [*numbers, "distance", "novelty"]]
    width = model.featurizer.width_given
    if width > MAX_WIDTH:
        return ModelSignature(outputs=Schema([*outputs]))
    names = [*example, *model.columns.get("id", []), "id", "text", "features", "neighbours"]
    inputs = [
        ColSpec(AnyType(), name, required=False)
        for name in dict.fromkeys([*range(max(width, 1)), *names])
    ]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]))
