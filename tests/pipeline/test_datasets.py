import pandas as pd

from labelquorum.project.datasets import SpreadsheetSafeCSVDataset


def test_line_breaks_in_a_text_split_no_row(tmp_path):
    table = pd.DataFrame({"id": ["1", "2", "3"], "text": ["a\rb", "c\nd", "e\r\nf"]})
    dataset = SpreadsheetSafeCSVDataset(filepath=str(tmp_path / "review.csv"))
    dataset.save(table)
    pd.testing.assert_frame_equal(dataset.load(), table)
