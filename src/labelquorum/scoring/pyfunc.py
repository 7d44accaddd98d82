"""The script that MLflow stores as a run's model, in place of a pickle."""

import sys
from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc import PythonModel


class LabelQuorum(PythonModel):
    def load_context(self, context: Any) -> None:
        sys.path.append(context.artifacts["code"])  # last, so that an installed LabelQuorum wins
        from labelquorum.model import Model
        from labelquorum.scoring.batch import Scorer

        self.scorer = Scorer(Model.load(context.artifacts["model"]), **context.model_config)

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        """Label a request. With a type hint, MLflow would take only one form of request."""
        from labelquorum.scoring.serving import label_request

        return label_request(self.scorer, model_input)


set_model(LabelQuorum())
