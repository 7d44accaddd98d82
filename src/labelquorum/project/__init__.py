"""The Kedro session, and all else that touches Kedro's or MLflow's insides."""
