"""The lot's report and the certificates, as Chromium shows and prints them."""

import hashlib
import json
import re

import numpy as np
import pytest
from PIL import Image
from references.sections import simulate_labels
from servers import launch_browser
from support import read_csv_rows

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.annotations.provenance import ModelRecord, Provenance
from dgwseg.metrology.estimate import Estimate
from dgwseg.reporting import verdict_text, wheel_gallery
from dgwseg.reporting.difference_text import format_difference
from dgwseg.reporting.lot_charts import abbreviate_names, build_lot_charts
from dgwseg.reporting.lot_overview import summarize_lot
from dgwseg.reporting.wheel_text import describe_wheel

LONG_ORDER = "PO-4500123456/0010 Schleifscheibenwerk Müller & Söhne GmbH " * 3 + "X" * 90
TABLE = f"""wheel;surface;grade;concentration;batch;order
W1;section;D126;100;2027-02;{LONG_ORDER}
W2;section;D126;150;2027-02;
W3;section;D64;100;2027-01;
W4;unknown;D126;100;2027-01;
W5;section;D126;100;2027-01;
W6;section;D126;100;;
W7;section;D126;100;;
"""
"""Every wheel is D126 at C100, and W7 has no masks."""
SETTING_PATTERN = r"\w=|dgwseg-\w"
A4_CONTENT_WIDTH_PX = 703


@pytest.fixture(scope="module")
def masks():
    rng = np.random.default_rng(0)
    return [simulate_labels(rng, size=448, pixel_size_um=6) for _ in range(4)]


@pytest.fixture(scope="module")
def lot_directory(tmp_path_factory, masks):
    directory = tmp_path_factory.mktemp("lot")
    for wheel_number in range(1, 7):
        for index, mask in enumerate(masks):
            write_labels(directory / f"masks/W{wheel_number}/{index}.tif", mask, 6)
    (directory / "lot.csv").write_text(TABLE, encoding="utf-8")
    return directory


@pytest.fixture(scope="module")
def measurement(lot_directory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(wheel_gallery, "MAX_GALLERY_COUNT", 1)
        return dgwseg.measure(
            lot_directory / "masks", table=lot_directory / "lot.csv", reference="W1", out=lot_directory / "out"
        )


@pytest.fixture(scope="module")
def shared_browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def page(shared_browser, lot_directory, measurement):
    with shared_browser.new_page(viewport={"width": A4_CONTENT_WIDTH_PX, "height": 1000}) as page:
        page.goto((lot_directory / "out/report.html").as_uri())
        page.emulate_media(media="print")
        yield page


def count_printed_pages(page):
    return len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True)))


def test_report_leads_with_failures_and_marks_failed_figures(page):
    assert page.inner_text(".headline").splitlines() == [
        "2 of 7 wheels failed: W2, W3.",
        "3 are consistent with the specification, 2 are not decided.",
    ]
    assert page.locator("h2").all_inner_texts()[:2] == ["What failed, and why", "What is not decided"]
    concentration_row, grade_row = page.locator(".findings").first.locator("tr").all_inner_texts()
    assert re.fullmatch(r"W2\sConcentration\snot consistent\s.*C150 allows 135 to 165\.\s*", concentration_row)
    assert re.fullmatch(r"W3\sGrade\snot consistent\s.*D64 are 53 to 63 µm\.\s*", grade_row)
    headings = page.locator(".overview thead th").all_inner_texts()
    marked_cells = page.locator(".overview td:has(.failed)").evaluate_all(
        "cells => cells.map(cell => [cell.parentElement.querySelector('a').innerText, cell.cellIndex])"
    )
    assert [(wheel, headings[index]) for wheel, index in marked_cells] == [
        ("W3", "Mean sieve size"),
        ("W2", "Concentration"),
    ]


def test_printed_report_hides_nothing_and_fits_the_page(page, measurement):
    text = page.inner_text("body")
    for wheel in measurement.summary["wheels"]:
        assert all(verdict["reason"] in text for verdict in wheel["verdicts"].values())
    assert page.evaluate("document.documentElement.scrollWidth") <= A4_CONTENT_WIDTH_PX
    pictured_wheels = re.findall(r"(\w+): what was measured", text)
    assert pictured_wheels == ["W1", "W2", "W3"]  # the only one with a gallery, and those that failed


def test_link_opens_and_prints_only_the_certificate_of_its_wheel(page, measurement):
    page.locator(".overview tr", has_text="W3").get_by_text(measurement.certificate_ids["W3"]).click()
    page.wait_for_url("**/certificate.html#*")
    (text,) = page.locator("article:visible").all_inner_texts()
    assert "W3 not consistent" in text and measurement.certificate_ids["W3"] in text
    assert count_printed_pages(page) == 1


def test_certificates_have_no_advice_and_keep_a_long_order_whole(page, lot_directory):
    page.goto((lot_directory / "out/certificate.html").as_uri())
    text = page.inner_text("body")
    assert "The surface is not named." in text and LONG_ORDER in text
    assert not re.search(SETTING_PATTERN, text)
    line_counts = page.locator("dt").evaluate_all(
        "terms => terms.map(term => { const range = new Range(); range.selectNodeContents(term);"
        " return range.getClientRects().length; })"
    )
    assert set(line_counts) == {1}
    assert count_printed_pages(page) == 7


def test_statements_of_all_reasons_name_no_setting():
    assert not [text for text in verdict_text.REASON_TEMPLATES.values() if re.search(SETTING_PATTERN, text)]


def test_chart_groups_batches_and_draws_each_wheel_against_its_own_limits(measurement):
    charts = build_lot_charts([describe_wheel(wheel) for wheel in measurement.all_wheels])
    chart = next(chart for chart in charts if chart.title == "Concentration")
    assert [batch.name for batch in chart.batches] == ["2027-01", "2027-02", ""]
    assert [point.wheel_name for point in chart.points] == ["W3", "W4", "W5", "W1", "W2", "W6", "W7"]
    value_by_y = np.polynomial.Polynomial.fit(list(chart.ticks.values()), list(map(float, chart.ticks)), 1)
    points = {point.wheel_name: point for point in chart.points}
    (row,) = (row for row in measurement.wheel_rows if row["wheel"] == "W2")
    plotted_values = value_by_y(np.array([points["W2"].y, *points["W2"].interval, *points["W2"].limits]))
    expected_values = [row["concentration"], row["concentration_high"], row["concentration_low"], 165, 135]
    assert plotted_values == pytest.approx(expected_values, abs=0.1)
    assert value_by_y(np.array(points["W1"].limits)) == pytest.approx([110, 90], abs=0.1)
    assert points["W4"].y is points["W7"].y is None


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["W1", "W5"], "All 2 wheels are consistent with their specification. None failed."),
        (["W1", "W4"], "1 of 2 wheels could not be decided. 1 is consistent with the specification."),
        (["W2", "W3"], "2 of 2 wheels failed: W2, W3."),
    ],
)
def test_lot_summary_counts_outcomes(measurement, names, expected):
    wheels = [describe_wheel(wheel) for wheel in measurement.all_wheels if wheel.name in names]
    assert " ".join(summarize_lot(wheels)).strip() == expected


def test_long_names_keep_the_part_that_distinguishes_them():
    names = ["1A1-200x10x51 D126 wheel 11", "1A1-200x10x51 D126 wheel 12"]
    assert list(abbreviate_names(names).values()) == ["11", "12"]


def test_difference_that_rounds_to_zero_has_no_sign():
    text = format_difference(Estimate.from_margin(-0.01, 2.5))
    assert (text.value, text.interval) == ("0.0", "-2.5 to +2.5")


def test_traceability_has_the_checksums_of_the_files(lot_directory, measurement):
    digests = [hashlib.sha256((lot_directory / f"masks/W1/{index}.tif").read_bytes()).hexdigest() for index in range(4)]
    record = json.loads((lot_directory / "out/traceability.json").read_bytes())["wheels"][0]
    assert [image["inputs"] for image in record["images"]] == [
        [{"role": "labels", "file_name": f"{index}.tif", "sha256": digest}] for index, digest in enumerate(digests)
    ]
    combined_digest = hashlib.sha256(("\n".join(sorted(digests)) + "\n").encode()).hexdigest()
    certificate = (lot_directory / "out/certificate.html").read_text(encoding="utf-8")
    assert all(text in certificate for text in (combined_digest, *(digest[:16] for digest in digests)))
    assert read_csv_rows(lot_directory / "out/wheels.csv")[0]["certificate_id"] == record["certificate_id"]
    assert lot_directory.name not in certificate + json.dumps(record)


def test_certificate_id_changes_with_any_input_or_setting(masks, tmp_path):
    def compute_id(pixel_size_um=6, **settings):
        measurement = dgwseg.measure(tmp_path / "mask.tif", pixel_size_um, images=tmp_path / "image.png", **settings)
        return measurement.certificate_ids.popitem()[1]

    pixels = np.random.default_rng(0).integers(60, 200, masks[0].shape, np.uint8)
    Image.fromarray(pixels).save(tmp_path / "image.png")
    write_labels(tmp_path / "mask.tif", masks[0])
    ids = [compute_id(), compute_id(6.01), compute_id(certificate={"operator": "QA"})]
    assert compute_id() == ids[0]
    pixels[0, 0] += 1
    Image.fromarray(pixels).save(tmp_path / "image.png")
    assert len({*ids, compute_id()}) == 4


def test_traceability_names_each_model_and_calibration_source(masks, tmp_path):
    provenance = Provenance(ModelRecord("draft", False, {}, id="0123abcd-4567ef01"), pixel_size_source="scale bar")
    write_labels(tmp_path / "masks/a.tif", masks[0], 6, provenance_json=provenance.to_json())
    write_labels(tmp_path / "masks/b.tif", masks[1])
    (tmp_path / "table.csv").write_text("image,pixel_size_um\na,\nb,6.5\n")
    (record,) = dgwseg.measure(tmp_path / "masks", table=tmp_path / "table.csv").traceability["wheels"]
    assert record["description"] == {
        "Outlines": "Found by the model draft (id 0123abcd-4567ef01): 1 image. "
        "Supplied as masks, and taken as correct: 1 image.",
        "Audit": "None.",
        "Calibration": "6 µm per pixel, read from the scale bar (1 image). "
        "6.5 µm per pixel, entered in the operator's table (1 image).",
    }
