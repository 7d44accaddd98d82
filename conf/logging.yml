# Quiet by default. Set `kedro` to INFO to see every load and save.
version: 1
disable_existing_loggers: false

formatters:
  plain:
    format: "%(message)s"

handlers:
  console:
    class: logging.StreamHandler
    formatter: plain
    stream: ext://sys.stderr

loggers:
  labelquorum: {level: INFO}
  labelquorum.project.reuse: {level: CRITICAL}  # Kedro's runner logs under its module's name
  kedro: {level: WARNING}
  kedro.pipeline.node: {level: CRITICAL}  # these two repeat an error that is shown anyway
  kedro.runner: {level: CRITICAL}
  kedro_mlflow.config: {level: WARNING}
  kedro_mlflow.framework: {level: WARNING}
  kedro_viz: {level: ERROR}

root:
  level: WARNING
  handlers: [console]
