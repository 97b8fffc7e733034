import pytest

from trackers.columns import Columns
from trackers.csv_log import CsvLog


@pytest.mark.parametrize("origin", ["plain", "a, b", 'said "so"', "two\nlines", "two\rlines", "", None])
def test_rows_by_column_are_written_as_dicts_are(origin, tmp_path):
    columns = Columns(
        {"generation": 3}, {"fitness": [0.1 + 0.2, None], "origin": ["é", origin], "old": [1, 2]}
    )
    dicts = [
        {"generation": 3, "fitness": 0.1 + 0.2, "origin": "é", "old": 1},
        {"generation": 3, "fitness": None, "origin": origin, "old": 2},
    ]
    for name, rows in {"columns": columns, "dicts": dicts}.items():
        log = CsvLog(tmp_path / name, tmp_path / "spare", ["generation", "origin", "absent", "fitness"])
        log.append(rows)
        assert log.mark()[0] == 2
    assert list(columns) == dicts
    assert (tmp_path / "columns").read_bytes() == (tmp_path / "dicts").read_bytes()
