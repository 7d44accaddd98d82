# Every filepath is relative to the parameter `out`. docs/outputs.md says what each entry holds.

original:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.readers.original.Original
  filepath: 02_intermediate/original
  versioned: true
  metadata: {kedro-viz: {layer: intermediate}}

items:
  type: labelquorum.project.datasets.TableDataset
  filepath: 02_intermediate/items.parquet
  versioned: true
  metadata: {kedro-viz: {layer: intermediate}}

attributes:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.data.items.Attributes
  filepath: 02_intermediate/attributes
  versioned: true
  metadata: {kedro-viz: {layer: intermediate}}

input_notes:
  type: json.JSONDataset
  filepath: 02_intermediate/input_notes.json
  versioned: true
  metadata: {kedro-viz: {layer: intermediate}}

given_opinions:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.data.opinions.Opinions
  filepath: 03_primary/given_opinions
  versioned: true
  metadata: {kedro-viz: {layer: primary}}

given:
  type: labelquorum.project.datasets.TableDataset
  filepath: 02_intermediate/given.parquet
  versioned: true
  metadata: {kedro-viz: {layer: intermediate}}

opinions:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.data.opinions.Opinions
  filepath: 05_model_input/opinions
  versioned: true
  metadata: {kedro-viz: {layer: model_input}}

truth:
  type: labelquorum.project.datasets.TableDataset
  filepath: 03_primary/truth.parquet
  versioned: true
  metadata: {kedro-viz: {layer: primary}}

embedding:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.encoders.featurizer.Embedding
  filepath: 04_feature/embedding
  versioned: true
  metadata: {kedro-viz: {layer: feature}}

featurizer:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.encoders.featurizer.Featurizer
  filepath: 04_feature/featurizer
  versioned: true
  metadata: {kedro-viz: {layer: feature}}

quorum:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.data.votes.Quorum
  filepath: 05_model_input/quorum
  versioned: true
  metadata: {kedro-viz: {layer: model_input}}

llm_usage:
  type: json.JSONDataset
  filepath: 05_model_input/llm_usage.json
  versioned: true
  metadata: {kedro-viz: {layer: model_input}}

corrected_votes:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.data.votes.Votes
  filepath: 05_model_input/corrected_votes
  versioned: true
  metadata: {kedro-viz: {layer: model_input}}

classifier:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.nn.classifier.Classifier
  filepath: 06_models/classifier
  versioned: true
  metadata: {kedro-viz: {layer: models}}

unseen:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.correction.folds.Unseen
  filepath: 06_models/unseen
  versioned: true
  metadata: {kedro-viz: {layer: models}}

class_names:
  type: json.JSONDataset
  filepath: 06_models/class_names.json
  versioned: true
  metadata: {kedro-viz: {layer: models}}

uncalibrated_model:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.model.Model
  filepath: 06_models/uncalibrated_model
  versioned: true
  metadata: {kedro-viz: {layer: models}}

model:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.model.Model
  filepath: 06_models/model
  versioned: true
  metadata: {kedro-viz: {layer: models}}

training:
  type: json.JSONDataset
  filepath: 06_models/training.json
  versioned: true
  metadata: {kedro-viz: {layer: models}}

idnc_curves:
  type: labelquorum.project.datasets.TableDataset
  filepath: 06_models/idnc_curves.parquet
  versioned: true
  metadata: {kedro-viz: {layer: models}}

ccnc_curves:
  type: labelquorum.project.datasets.TableDataset
  filepath: 06_models/ccnc_curves.parquet
  versioned: true
  metadata: {kedro-viz: {layer: models}}

verdict:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.verdict.verdict.Verdict
  filepath: 07_model_output/verdict
  versioned: true
  metadata: {kedro-viz: {layer: models}}

prediction:
  type: labelquorum.project.datasets.RecordDataset
  record: labelquorum.uncertainty.prediction.Prediction
  filepath: 07_model_output/prediction
  versioned: true
  metadata: {kedro-viz: {layer: model_output}}

guarantee:
  type: json.JSONDataset
  filepath: 07_model_output/guarantee.json
  versioned: true
  metadata: {kedro-viz: {layer: model_output}}

labels:
  type: labelquorum.project.datasets.TableDataset
  filepath: 07_model_output/labels.parquet
  versioned: true
  metadata: {kedro-viz: {layer: model_output}}

labelled_original:
  type: labelquorum.project.datasets.FilesDataset
  filepath: 07_model_output/labelled_original
  versioned: true
  metadata: {kedro-viz: {layer: model_output}}

sources:
  type: labelquorum.project.datasets.SpreadsheetSafeCSVDataset
  filepath: 08_reporting/sources.csv
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

confusions:
  type: labelquorum.project.datasets.SpreadsheetSafeCSVDataset
  filepath: 08_reporting/confusions.csv
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

classes:
  type: labelquorum.project.datasets.SpreadsheetSafeCSVDataset
  filepath: 08_reporting/classes.csv
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

review:
  type: labelquorum.project.datasets.SpreadsheetSafeCSVDataset
  filepath: 08_reporting/review.csv
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

review_sheet:
  type: labelquorum.project.datasets.BytesDataset
  filepath: 08_reporting/review.xlsx
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

last_round:
  type: json.JSONDataset
  filepath: 08_reporting/last_round.json
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

scores:
  type: json.JSONDataset
  filepath: 08_reporting/scores.json
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

map_points:
  type: labelquorum.project.datasets.TableDataset
  filepath: 08_reporting/map_points.parquet
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

calibration_plot:
  type: labelquorum.project.datasets.PngDataset
  filepath: 08_reporting/calibration_plot.png
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

loss_curves:
  type: labelquorum.project.datasets.PngDataset
  filepath: 08_reporting/loss_curves.png
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

report:
  type: text.TextDataset
  filepath: 08_reporting/report.html
  fs_args: {open_args_save: {mode: w, encoding: utf-8}, open_args_load: {mode: r, encoding: utf-8}}
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

# The score pipeline.

scorer:
  type: MemoryDataset
  copy_mode: assign
  metadata: {kedro-viz: {layer: models}}

batch_answers:
  type: MemoryDataset
  copy_mode: assign
  metadata: {kedro-viz: {layer: model_output}}

batch_labels:
  type: labelquorum.project.datasets.PartsDataset
  filepath: 07_model_output/batch_labels.parquet
  versioned: true
  metadata: {kedro-viz: {layer: model_output}}

labelled_batch:
  type: labelquorum.project.datasets.FilesDataset
  filepath: 08_reporting/labelled_batch
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

batch_review:
  type: labelquorum.project.datasets.FilesDataset
  filepath: 08_reporting/batch_review
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

batch_scores:
  type: json.JSONDataset
  filepath: 08_reporting/batch_scores.json
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}

# The compare pipeline.

answers:
  type: labelquorum.project.datasets.TableDataset
  filepath: 03_primary/answers.parquet
  versioned: true
  metadata: {kedro-viz: {layer: primary}}

comparison:
  type: labelquorum.project.datasets.SpreadsheetSafeCSVDataset
  filepath: 08_reporting/comparison.csv
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}
