import json
import re
from collections import Counter

import numpy as np
import pytest
from openpyxl import Workbook
from support import generate_disc_sample, read_csv_rows

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.config.synth import WearSimulationConfig
from dgwseg.imaging.tiff import write_image
from dgwseg.imaging.transforms import resize
from dgwseg.wear.work import find_unit, is_work_title, parse_work

LABELS = generate_disc_sample(0, (192, 192)).labels
GRIT_COUNT = int(LABELS.max())
STAGES = ("start", "middle", "end")


@pytest.fixture
def masks(tmp_path):
    """One spot that loses its first two grits, and then four more."""
    for stage, lost_count in zip(STAGES, (0, 2, 6), strict=True):
        write_labels(tmp_path / "masks" / stage / "a.tif", LABELS * (lost_count < LABELS))
    return tmp_path / "masks"


def write_table(directory, content):
    if isinstance(content, str):
        (directory / "table.csv").write_text(content, encoding="utf-8")
        return directory / "table.csv"
    workbook = Workbook()
    for title, rows in content.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(directory / "table.xlsx")
    return directory / "table.xlsx"


@pytest.mark.parametrize(
    "content",
    [
        "stage,minutes,pixel_size_um\nend,10,2\nstart,0,2\nmiddle,2.5,2\n",
        "\ufeffWear test\n\nStage;Grinding time (min)\nStart;0\nMiddle;2,5 min\nEnd;10\n",
        "image,time_min\nstart/a.tif,0\nmiddle/a.tif,2.5\nend/a.tif,10\n",
        "image,pixel_size_um,minutes\nstart/a,2,0\nmiddle/a,2,2.5\nend/a,2,10\n",
        {
            "Images": [("image", "pixel_size_um"), *((f"{stage}/a", 2) for stage in STAGES)],
            "Test": [("Stage", "Minutes"), *zip(STAGES, (0, 2.5, 10), strict=True)],
        },
    ],
)
def test_track_wear_takes_the_order_and_the_rates_from_the_table(tmp_path, masks, content):
    summary = dgwseg.track_wear(masks, table=write_table(tmp_path, content))
    total = summary["total"]
    assert (total["from"], total["to"], total["lost"], total["work"]) == ("start", "end", 6, 10)
    assert total["lost_share"] == pytest.approx(6 / GRIT_COUNT, rel=1e-4)
    assert total["lost_share_ci"][0] < total["lost_share"] < total["lost_share_ci"][1]
    assert total["rates"]["lost_share"] == pytest.approx(6 / GRIT_COUNT / 10, rel=1e-4)
    assert summary["steps"][1]["rates"]["lost_share"] == pytest.approx(4 / (GRIT_COUNT - 2) / 7.5, rel=1e-4)
    expected_um = pytest.approx(6, rel=0.01) if "pixel_size" in str(content) else None
    assert summary["steps"][0]["noise_floor"]["min_diameter_um"] == expected_um
    assert [row for row in summary["inputs"] if row["role"] == "unused"] == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("stage,minutes,parts\nstart,0,0\nmiddle,1,5\nend,2,9\n", "Set work="),
        ("stage,minutes\nstart,0\nmiddle,10\nend,10\n", "does not increase"),
        ("stage,minutes\nstart,0\nend,10\n", "no value for middle"),
        ("stage;parts\nstart;0\nmiddle;500\nend;1.000\n", "row 4: the separator"),
        ("stage,minutes\nstart,0\nmiddle,2,5\nend,10\n", "more cells than the header"),
        ("stage,minutes\nstart,0\nstart,1\n", "already has the work 0"),
    ],
)
def test_track_wear_rejects_ambiguous_work(tmp_path, masks, content, message):
    with pytest.raises(dgwseg.InputError, match=message):
        dgwseg.track_wear(masks, table=write_table(tmp_path, content), stages=STAGES)


def test_work_titles_and_values():
    assert [find_unit(title) for title in ("Removed volume [mm³]", "Parts ground", "time_s")] == ["mm³", "part", "s"]
    assert not any(map(is_work_title, ("Time", "Min", "Part no", "size_min_um")))
    with pytest.raises(ValueError, match="column's unit"):
        parse_work("30 s", "min")


def test_report_states_the_rate_and_shows_every_spot_with_a_scale_bar(tmp_path, masks):
    for stage in STAGES[:2]:
        write_labels(masks / stage / "b&c.tif", LABELS * ((stage == "start") | (LABELS != 20)))
    table = write_table(tmp_path, "stage,<b>Ringe\nstart,0\nmiddle,1\nend,4\n")
    summary = dgwseg.track_wear(masks, table=table, work="<b>Ringe", pixel_size_um=5, out=tmp_path / "out")
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert f"{100 * summary['total']['lost_share'] / 4:.2g}% lost and 0% broken per unit of &lt;b&gt;Ringe" in report
    assert f"3 of {2 * GRIT_COUNT}" in report
    assert report.count(">missing<") == 1
    assert "Grit 20 of start/b&amp;c" in report
    spot_section = report.partition("<h2>Spots")[2].partition("<h2>")[0]
    assert re.findall(r'width: ([\d.]+)%">(.*?)<', spot_section) == [(f"{100 * 200 / 960:.2f}", "200 µm")] * 3


def test_step_has_no_figures_until_a_spot_without_grits_is_explained(tmp_path, masks):
    write_labels(masks / "start/b.tif", LABELS)
    write_labels(masks / "middle/b.tif", np.zeros_like(LABELS))
    summary = dgwseg.track_wear(masks, stages=STAGES, out=tmp_path / "out")
    first_step, second_step = summary["steps"]
    assert (first_step["lost"], first_step["lost_share"], summary["total"]) == (None, None, None)
    assert first_step["unexplained_spots"] == ["b"]
    assert "exclude=" in summary["refused"][0]
    assert second_step["lost"] == 4
    assert dgwseg.track_wear(masks, stages=STAGES, exclude="*b.tif")["total"]["lost"] == 6


def test_track_wear_counts_only_inside_the_region(masks):
    top = int(np.nonzero(LABELS == 6)[0].max()) + 1
    summary = dgwseg.track_wear(masks, stages=STAGES, region=f"0,{top},192,{192 - top}")
    assert summary["total"]["lost"] == 0
    assert summary["steps"][0]["kept"] > GRIT_COUNT / 2


def test_track_wear_recovers_the_simulated_classes_flats_and_heights(tmp_path):
    settings = dgwseg.SynthSettings(count=1, types="II", size=320, pixel_size_um=4, classes=True, heights=True)
    later = dgwseg.simulate(tmp_path / "worn", settings, WearSimulationConfig(2, 0.15, 0.05, 0.1))["images"][1]
    heights = tmp_path / "worn/heights"
    (step,) = dgwseg.track_wear(tmp_path / "worn/masks", heights=heights, out=tmp_path / "out")["steps"]
    rows = [row for row in read_csv_rows(tmp_path / "out/tracks.csv") if row["height_loss_um"]]
    indices = [int(row["grit"]) - 1 for row in rows]
    expected_losses = np.array(later["height_losses_um"], float)[indices]
    errors = np.array([row["height_loss_um"] for row in rows], float) - expected_losses
    assert np.count_nonzero(expected_losses > 3) >= 3
    assert np.median(np.abs(errors)) < 2  # half a pixel, by which the robust top misses a sharp tip
    assert step["height_loss_mean_um"] == pytest.approx(expected_losses.mean(), abs=2)
    assert +Counter(step["class_transitions"]["whole"]) == Counter(later["class_names"][index] for index in indices)
    assert step["lost_by_class"]["whole"] == step["lost"] > 0
    assert step["wear_flat_fractions"] == pytest.approx([0, later["wear_flat_fraction"]], rel=0.35)
    assert "µm (violet)" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    for _ in range(2):  # the same study may be run again
        dgwseg.track_wear(heights=heights, out=tmp_path / "alone")
    (height_step,) = json.loads((tmp_path / "alone/summary.json").read_bytes())["steps"]
    assert height_step["lost"] == pytest.approx(step["lost"], abs=2)
    assert height_step["height_loss_mean_um"] == pytest.approx(step["height_loss_mean_um"], abs=2)


@pytest.mark.parametrize("pixel_size_um", [None, 2])
def test_track_wear_segments_both_views_at_one_physical_scale(tmp_path, monkeypatch, pixel_size_um):
    image = generate_disc_sample(4, (192, 192)).pixels
    write_image(tmp_path / "before/a.tif", image, pixel_size_um)
    write_image(tmp_path / "after/a.tif", resize(image, (288, 288)), pixel_size_um and pixel_size_um / 1.5)
    network_widths = {}
    segment = dgwseg.Segmenter.segment

    def record_width(self, pixels, *arguments):
        segmentation = segment(self, pixels, *arguments)
        network_widths[len(pixels)] = len(pixels) * segmentation.scale
        return segmentation

    monkeypatch.setattr(dgwseg.Segmenter, "segment", record_width)
    total = dgwseg.track_wear(images=tmp_path)["total"]
    assert network_widths[288] == pytest.approx(network_widths[192], rel=0.04)
    assert [total[event] for event in ("lost", "new", "broken", "more_exposed")] == [0, 0, 0, 0]
