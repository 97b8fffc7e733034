"""Codes, dates, booleans and amounts keep their type and spelling in samples, predictions and exports."""

import io
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import erl
from erl.cli import main
from erl.tables import Dialect, table_bytes
from tests.tables import gan, supervised

ROWS = 200
DAYS = pd.date_range("2024-01-01", periods=ROWS)


def as_text(content):
    return pd.read_csv(content, dtype=str, keep_default_na=False)


def shop():
    rng = np.random.default_rng(0)
    seconds = rng.integers(600, size=ROWS)
    return pd.DataFrame(
        {
            "Id": [f"A{each:04}" for each in range(ROWS)],
            "branch": rng.choice(["00417", "01120", "07733"], ROWS),
            "member": rng.choice(["true", "false"], ROWS),
            "stamp": 1_760_000_000 + seconds,
            "refund": np.where(rng.random(ROWS) < 0.85, 0, rng.gamma(2, 50, ROWS).round(2)),
            "heat": (20 + seconds / 30 + rng.normal(0, 0.1, ROWS)).round(2),
        }
    )


@pytest.fixture(scope="module")
def shop_file(tmp_path_factory):
    shop().to_csv(file := tmp_path_factory.mktemp("shop") / "shop.csv", index=False)
    return file


@pytest.fixture(scope="module")
def regression(shop_file):
    return supervised(shop_file.with_name("regression"), shop_file, "heat", frames=1920)


WRITTEN = {
    "codes": ["00417", "01120", "7733", "12345678901234567890"] * 50,
    "booleans": ["TRUE", "FALSE"] * 100,
    "labels with digits": ["Bosch", "Makita", "Ryobi"] * 66 + ["3M", "2+"],
    "sizes": ["8 GB", "16 GB"] * 100,
    "prices": [f"{each % 9 / 2:.2f}" for each in range(ROWS)],
    "mostly zero": ["0.00"] * 170 + [f"{5 + each % 3 * 7.25:.2f}" for each in range(30)],
    "ISO dates": list(DAYS.strftime("%Y-%m-%d")),
    "day first": list(DAYS.strftime("%d.%m.%Y")),
    "month first": [f"{each.month}/{each.day}/{each.year}" for each in DAYS],
    "digits only": list(DAYS.strftime("%Y%m%d")),
    "with a zone": list(DAYS.strftime("%Y-%m-%dT09:30:00+02:00")),
}


@pytest.mark.parametrize("case", WRITTEN)
def test_a_decoded_column_is_written_as_it_was(load, case):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=ROWS), "column": WRITTEN[case]})
    data = load(frame)
    content = table_bytes(data.coder.decode(data.training.rows), Dialect(), data.coder.fixed_decimals())
    assert list(as_text(io.BytesIO(content)).column) == list(frame.column[data.split.training])


def test_dates_that_do_not_tell_the_day_from_the_month_are_refused(load):
    frame = pd.DataFrame(
        {"x": range(40), "day": [f"{1 + each % 12:02}/{1 + each % 5:02}/2024" for each in range(40)]}
    )
    with pytest.raises(erl.InputError, match="no row tells the day from the month"):
        load(frame)


def test_samples_keep_codes_booleans_zeros_and_the_style_of_identifiers(tmp_path, shop_file):
    folder = str(gan(tmp_path, shop_file).folder)
    assert main(["sample", folder]) == main(["export", folder]) == 0
    drawn = as_text(tmp_path / "samples.csv")
    assert list(drawn) == list(shop()) and list(drawn.Id[:2]) == ["A0200", "A0201"]
    assert set(drawn.branch) == set(shop().branch) and set(drawn.member) == {"true", "false"}
    assert (drawn.refund.astype(float) == 0).mean() == pytest.approx((shop().refund == 0).mean(), abs=0.1)
    assert drawn.heat.str.fullmatch(r"\d+\.\d\d?").all() and drawn.stamp.str.fullmatch(r"1760000\d{3}").all()


def test_predictions_name_their_rows(regression, shop_file, tmp_path):
    header, *rows = shop_file.read_text().splitlines()
    (file := tmp_path / "new.csv").write_text(
        "\n".join([header.upper(), rows[7], "", rows[3]]).replace(",", ";")
    )
    assert main(["predict", str(regression.folder), str(file), "--to", str(tmp_path / "out.csv")]) == 0
    written = pd.read_csv(tmp_path / "out.csv", sep=";")
    assert list(written.row) == [2, 4] and list(written.ID) == ["A0007", "A0003"]
    of_frame = regression.model.predict(shop().iloc[[7, 3]])
    assert list(of_frame.index) == [7, 3] and list(of_frame.Id) == ["A0007", "A0003"]
    np.testing.assert_allclose(written.prediction, of_frame.prediction)


def test_columns_that_pandas_has_converted_give_the_same_predictions(regression, shop_file):
    converted = pd.read_csv(shop_file)
    assert (converted.branch.dtype, converted.member.dtype) == (np.int64, bool)
    np.testing.assert_array_equal(
        *(regression.model.predict(each).prediction for each in (converted, shop_file))
    )


def test_predicted_classes_keep_their_spelling(tmp_path, shop_file):
    model = supervised(tmp_path, shop_file, "branch", frames=96).model
    assert set(model.predict(shop_file).prediction) <= set(shop().branch)


def test_an_export_reads_unix_seconds_exactly_and_holds_no_path(regression, shop_file):
    assert main(["export", str(regression.folder)]) == 0
    session = onnxruntime.InferenceSession(file := regression.folder / "policy.onnx")
    columns = json.loads(session.get_modelmeta().custom_metadata_map["erl"])["coder"]["columns"]
    samples = np.column_stack(
        [
            shop()[each["name"]].map(each["choices"].index) if "choices" in each else shop()[each["name"]]
            for each in columns
        ]
    )
    (exported,) = session.run(["prediction"], {"samples": samples.astype(float)})
    np.testing.assert_allclose(exported, regression.model.predict(shop()).prediction, atol=1e-3)
    for each in (file, regression.folder / "policy.safetensors"):
        assert bytes(shop_file.parent) not in each.read_bytes()


def test_a_date_is_predicted_and_exported_as_a_date(tmp_path):
    pd.DataFrame({"x": np.linspace(0, 1, ROWS), "due": DAYS.strftime("%d.%m.%Y")}).to_csv(
        tmp_path / "x.csv", index=False
    )
    run = supervised(tmp_path / "run", tmp_path / "x.csv", "due", frames=960)
    assert run.model.predict(tmp_path / "x.csv").prediction.str.fullmatch(r"\d\d\.\d\d\.202\d").all()
    assert main(["export", str(run.folder)]) == 0
