import numpy as np
import pytest

from erl import InputError, input_files
from erl.data import limits
from erl.data.dataset import load_dataset
from erl.data.options import SupervisedOptions
from tests.tables import bars, flowers

CLEAN = flowers(40).to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = CLEAN.splitlines()


def loaded(folder, content, name="data.csv", **options):
    (file := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_dataset(SupervisedOptions.checked({"data": str(file), "target": "kind"} | options), 0)


def with_cell(row, column, text):
    cells = ROWS[row - 2].split(",")
    cells[column] = text
    return "\n".join([HEADER, *ROWS[: row - 2], ",".join(cells), *ROWS[row - 1 :]])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace(",", ", ") + "\n\n,,,,,\n", {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("é", "e\u0301"), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "|"), {}),
        ("sep=;\r\n" + CLEAN.replace(",", ";"), {}),
        (flowers(40).to_csv(), {}),
        (flowers(40).to_csv(index=False, quoting=1), {}),
        (
            flowers(40).to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
            {"separator": ";", "decimal": ",", "encoding": "cp1252"},
        ),
        (CLEAN.replace(",", "\t").encode("utf-16"), {"separator": "tab", "encoding": "utf-16"}),
    ],
    ids=[
        "excel",
        "spaces",
        "margin",
        "accents",
        "semicolons",
        "tabs",
        "bars",
        "sep line",
        "index",
        "quoted",
        "european",
        "unicode text",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_data(tmp_path, content, options):
    assert loaded(tmp_path, content, **options).digest() == loaded(tmp_path, CLEAN).digest()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace(",", ";"), {"separator": ","}, "Leave separator out"),
        (flowers(40).to_csv(index=False, sep=";", decimal=","), {"separator": ";"}, "decimal=','"),
        (CLEAN.encode("cp1252"), {}, "encoding=cp1252"),
        (with_cell(7, 0, ""), {}, "row 7 of the column 'length' is empty"),
        (with_cell(9, 0, "5 cm"), {}, "row 9 of the column 'length' is '5 cm'"),
        (with_cell(9, 1, "n/a"), {}, "row 9 of the column 'width' is 'n/a'"),
        (with_cell(3, 0, "inf"), {}, "row 3 of the column 'length'"),
        (with_cell(30, 3, "Clay"), {}, "row 30 .* Spell them alike"),
        (with_cell(30, 3, "clay."), {}, "row 30 .* Spell them alike"),
        (with_cell(30, 3, "\uff43lay"), {}, "row 30 .* Spell them alike"),
        (with_cell(5, 3, "a,b"), {}, "line 5"),
        ("\n".join(ROWS), {}, "does not begin with names"),
        (CLEAN.replace("width", "length"), {}, "two columns called 'length'"),
        (CLEAN, {"target": "kinds"}, "Did you mean kind"),
        (CLEAN, {"ignore": "prize"}, "Did you mean price"),
        ("\n".join([HEADER, *ROWS[:5]]), {}, "too few"),
        ("", {}, "not a table"),
        (
            CLEAN + f"{flowers(40).length.sum():.1f},0,0,Total,iris,0",
            {},
            "row 42 .* Remove the row of totals",
        ),
        (",".join(f"c{index}" for index in range(20_002)) + '\n"', {}, "20,001 columns to learn from"),
    ],
    ids=range(19),
)
def test_what_would_be_misread_is_refused_by_row_column_or_option(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, content, **options)


def test_a_header_in_another_letter_case_gives_the_same_rows(tmp_path):
    clean, shouted = (
        loaded(tmp_path, each, ignore="width") for each in (CLEAN, "\n".join([HEADER.upper(), *ROWS]))
    )
    assert shouted.coder.names == ["LENGTH", "PETALS", "SOIL", "PRICE"]
    np.testing.assert_array_equal(shouted.test.rows, clean.test.rows)


def test_a_comma_in_a_name_is_not_taken_for_the_separator(tmp_path):
    data = loaded(tmp_path, CLEAN.replace(",", ";").replace("length", "length, mm"))
    assert data.coder.names[0] == "length, mm"


def test_parts_are_apart_and_balanced_and_scales_come_from_training_alone(tmp_path):
    data = loaded(tmp_path, flowers().to_csv(index=False))
    parts = [{row.tobytes() for row in part.rows} for part in (data.training, data.validation, data.test)]
    assert [*map(len, parts)] == [140, 30, 30] and len(set.union(*parts)) == 200
    np.testing.assert_allclose(
        np.bincount(data.test.targets), np.bincount(data.training.targets) * 30 / 140, atol=1.5
    )
    assert abs(data.training.rows[:, 0].mean()) < 1e-6 < abs(data.test.rows[:, 0].mean())


def test_sizes_past_the_limits_are_refused(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "bomb.npz", x=np.zeros((100, 20, 20)), kind=np.arange(100) % 2)
    monkeypatch.setattr(input_files, "MOST_FILE_BYTES", 100_000)
    with pytest.raises(InputError, match="the limit is"):
        loaded(tmp_path, (tmp_path / "bomb.npz").read_bytes(), "data.npz")
    monkeypatch.setattr(limits, "MOST_ENTRIES", 100)
    with pytest.raises(InputError, match="The limits are"):
        loaded(tmp_path, CLEAN)


def test_arrays_are_never_unpickled_and_must_be_pictures(tmp_path):
    pictures, labels = bars()
    for arrays, message in (
        ({"x": np.array([{}], object)}, "plain NumPy arrays"),
        ({"x": pictures.reshape(120, -1), "kind": labels}, "height, width"),
        ({"x": pictures, "kind": labels[1:]}, "one value for each"),
        ({"x": np.where(pictures == 250, np.nan, 1), "kind": labels}, "picture 0 has NaN"),
    ):
        np.savez(tmp_path / "x.npz", **arrays)
        with pytest.raises(InputError, match=message):
            loaded(tmp_path, (tmp_path / "x.npz").read_bytes(), "data.npz")
