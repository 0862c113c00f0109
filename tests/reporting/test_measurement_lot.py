"""The verdicts, workbook, certificate and differences of a lot of several wheels."""

import re

import numpy as np
import openpyxl
import pytest
from PIL import Image
from references.sections import simulate_labels
from support import read_csv_rows, run_cli

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.annotations.label_image import relabel_sequential
from dgwseg.reporting import workbook

TABLE = """image;wheel;surface;grade;concentration;batch;operator
good0;good;section;B126;C100;=1+1;<i>Ünal</i>
good1;good;;;;;
good2;good;;;;;
good3;good;;;;;
lean0;lean;Section;120/140;100;007;
lean1;lean;;;;;
"""


def simulate_sections(count=2, seed=0, size=640, **settings):
    rng = np.random.default_rng(seed)
    return [simulate_labels(rng, size=size, pixel_size_um=6, **settings) for _ in range(count)]


@pytest.fixture(scope="module")
def good_masks():
    return simulate_sections(4, size=448)


@pytest.fixture(scope="module")
def results_directory(tmp_path_factory, good_masks):
    directory = tmp_path_factory.mktemp("lot")
    for name, masks in {"good": good_masks, "lean": simulate_sections(seed=1, concentration=60)}.items():
        for index, mask in enumerate(masks):
            write_labels(directory / "masks" / f"{name}{index}.tif", mask, 6)
    (directory / "lot.csv").write_text(TABLE, encoding="utf-8")
    Image.new("RGB", (900, 900), "navy").save(directory / "logo.png")
    arguments = [
        "masks=masks",
        "table=lot.csv",
        "reference=good",
        "certificate.order=0042",
        "certificate.logo=logo.png",
    ]
    output = run_cli("measure", *arguments, "fail_on=failed", "out=out", cwd=directory, exit_status=3)
    assert "lean: NOT CONSISTENT" in output
    return directory / "out"


def test_wheels_use_their_table_rows_and_are_compared_with_reference(results_directory):
    good, lean = read_csv_rows(results_directory / "wheels.csv")
    assert (good["verdict"], good["grade"], good["batch"]) == ("consistent", "B126", "'=1+1")
    assert (lean["verdict"], lean["grade_verdict"], lean["batch"]) == ("not consistent", "consistent", "007")
    assert float(lean["concentration_difference_low"]) < -40 < float(lean["concentration_difference_high"]) < -25


def test_workbook_has_units_and_typed_cells(results_directory):
    book = openpyxl.load_workbook(results_directory / "results.xlsx")
    cells = {heading.value: cell for heading, cell in zip(*book["wheels"][1:2], strict=True)}
    assert (cells["Batch"].value, cells["Batch"].data_type) == ("=1+1", "s")
    assert 50 < cells["D50 (µm)"].value < 130
    assert book["grits"].max_row == len(read_csv_rows(results_directory / "grits.csv")) + 1


def test_workbook_continues_grits_in_further_sheets(good_masks, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 100)
    result = dgwseg.measure(good_masks[:1], 6, mask_values="ids")
    result.write(tmp_path)
    row_counts = [sheet.max_row - 1 for sheet in openpyxl.load_workbook(tmp_path / "results.xlsx").worksheets[2:]]
    assert row_counts[0] == 100 < sum(row_counts) == len(result.grits)


def test_certificate_prints_one_page_per_wheel(results_directory, browser):
    page = browser.new_page()
    page.goto((results_directory / "certificate.html").as_uri())
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) == 2
    assert all(text in page.inner_text("article") for text in ("0042", "=1+1", "<i>Ünal</i>", "B126"))


def test_paired_difference_detects_removed_grits(good_masks):
    thinned = [relabel_sequential(mask * (mask % 7 > 0)) for mask in good_masks]
    result = dgwseg.measure(good_masks + thinned, 6, wheels=list("aaaabbbb"), reference="a", mask_values="ids")
    difference = result.differences["b"]["grits_per_mm2"]
    density = result.wheels[0].density.value
    assert difference.low < -density / 7 < difference.high < -density / 14


@pytest.mark.parametrize("same_fields", [True, False])
def test_difference_does_not_depend_on_image_order(good_masks, same_fields):
    if same_fields:
        other_masks = [relabel_sequential(mask * (mask % 7 > 0)) for mask in good_masks]
    else:
        other_masks = [mask[::-1].copy() for mask in good_masks]
    results = [
        dgwseg.measure(good_masks + masks, 6, wheels=list("aaaabbbb"), reference="a", mask_values="ids")
        for masks in (other_masks, other_masks[1:] + other_masks[:1])
    ]
    first, second = (result.differences["b"]["grits_per_mm2"] for result in results)
    assert (first.low, first.high) == pytest.approx((second.low, second.high))
    unpaired_margin = np.hypot(*(wheel.density.half_width for wheel in results[0].wheels))
    assert (first.half_width == pytest.approx(unpaired_margin)) != same_fields


@pytest.mark.parametrize(
    ("spec", "verdict", "expected_text"),
    [
        ({"grade": "D107"}, "no verdict", "can read so coarse"),
        ({"grade": "D76"}, "not consistent", "nominal sieves of D76"),
        ({"grade": "D181"}, "not consistent", "nominal sieves of D181"),
        ({"grade": "JIS 120", "size_min_um": 100, "size_max_um": 135}, "consistent", "Your own limits are 100 to 135"),
        ({"size_min_um": 90, "size_max_um": 100}, "not consistent", "Your own limits"),
        ({"concentration": 100, "tolerance_percent": 3}, "undecided", "ore images"),
    ],
)
def test_verdict_reason_names_limits_or_remedy(good_masks, spec, verdict, expected_text):
    (wheel,) = dgwseg.measure(good_masks, 6, "section", spec=spec, mask_values="ids").wheel_rows
    assert wheel["verdict"] == verdict
    assert expected_text in wheel["reasons"]


def test_uneven_mixing_fails_and_implausible_specification_warns():
    masks = simulate_sections(clustering=0.9, concentration=50)
    (wheel,) = dgwseg.measure(masks, 6, "section", spec={"grade": "D126"}, mask_values="ids").wheel_rows
    assert (wheel["grade_verdict"], wheel["verdict"]) == ("consistent", "unevenly mixed")
    (wheel,) = dgwseg.measure(masks, 6, "section", spec={"concentration": 190}, mask_values="ids").wheel_rows
    assert "C190 is more than wheels are made with" in wheel["notes"]


def test_table_with_conflicting_wheel_rows_is_refused(results_directory):
    table = results_directory.parent / "other.csv"
    table.write_text(TABLE.replace("good1;good;;", "good1;good;face;"), encoding="utf-8")
    with pytest.raises(dgwseg.InputError, match="good already has a row with the surface section, not face"):
        dgwseg.measure(results_directory.parent / "masks", table=str(table))


def test_workbook_keeps_the_type_of_each_cell(tmp_path):
    values = [None, 1, 2.5, "{=1+1}", True, "007", "https://example.org", 3]
    wheel_rows = [{"wheel": "a", "class_fractions_a": value, "class_fractions_A": 0} for value in values]
    workbook.write_workbook(tmp_path / "a.xlsx", wheel_rows, [{"pixel_size_um": 1, "grit_count": 0}], [{"grit": []}])
    _, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx")["wheels"].rows
    assert [row[1].value for row in rows] == values
    assert "".join(row[1].data_type for row in rows[1:]) == "nnsbssn"
    assert not any(row[1].hyperlink for row in rows)
