import json
from itertools import pairwise

import cv2
import numpy as np
import pytest
from support import generate_disc_sample, read_csv_rows, run_cli, run_suggested_command

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.annotations.label_image import compute_label_areas, relabel_sequential
from dgwseg.annotations.provenance import ModelRecord, Provenance
from dgwseg.imaging.tiff import write_image
from dgwseg.synth.wheels import simulate_scene

IMAGE_SIZE = 400
PIXEL_SIZE_UM = 5


def simulate_labels(seed):
    settings = dgwseg.SynthSettings(size=IMAGE_SIZE, surface="face")
    return simulate_scene(settings, "II", np.random.default_rng(seed))[0].labels


def transform_labels(labels, degrees, shift, zoom):
    center = IMAGE_SIZE / 2
    matrix = cv2.getRotationMatrix2D((center, center), degrees, zoom)
    matrix[:, 2] += center * (zoom - 1) + zoom * shift
    size = round(IMAGE_SIZE * zoom)
    return cv2.warpAffine(labels.astype(np.float32), matrix, (size, size), flags=cv2.INTER_NEAREST).astype(labels.dtype)


def remove_grits(labels, label_ids):
    return np.where(np.isin(labels, label_ids), 0, labels)


def write_stage(directory, labels, pixel_size_um=PIXEL_SIZE_UM):
    write_labels(directory / "spot.tif", relabel_sequential(labels), pixel_size_um)


@pytest.mark.parametrize(("degrees", "shift", "zoom"), [(0, 0, 1), (171, 90, 1), (-63, -40, 1.6), (20, 10, 0.7)])
def test_track_wear_counts_lost_and_new_grits_under_any_similarity_transform(tmp_path, degrees, shift, zoom):
    earlier = simulate_labels(0)
    later = transform_labels(earlier, degrees, shift, zoom)
    areas = compute_label_areas(earlier)
    visible_areas = np.bincount(later.ravel(), minlength=earlier.max() + 1) / zoom**2
    shared_ids = np.flatnonzero((visible_areas > 0.92 * areas) & (areas > 60))[1:]
    lost_ids = shared_ids[::7]
    new_ids = np.setdiff1d(shared_ids[3::10], lost_ids)
    write_stage(tmp_path / "before", remove_grits(earlier, new_ids))
    write_stage(tmp_path / "after", remove_grits(later, lost_ids), PIXEL_SIZE_UM / zoom)
    (step,) = dgwseg.track_wear(tmp_path)["steps"]
    assert (step["from"], step["lost"], step["new"]) == ("before", len(lost_ids), len(new_ids))
    assert step["lost_share_ci"][0] < step["lost_share"] < step["lost_share_ci"][1]


def test_track_wear_links_stages_in_natural_order_and_distinguishes_broken_from_exposed(tmp_path):
    labels = simulate_labels(1)
    border_ids = [*labels[[0, -1]].ravel(), *labels[:, [0, -1]].ravel()]
    interior_ids = np.setdiff1d(labels[40:-40, 40:-40], [*border_ids, 0])
    broken_id, lost_id = interior_ids[np.argsort(compute_label_areas(labels)[interior_ids])[-2:]]
    right_half = (labels == broken_id) & (np.arange(IMAGE_SIZE) > np.nonzero(labels == broken_id)[1].mean())
    write_stage(tmp_path / "masks/pass9", labels)
    write_stage(tmp_path / "masks/pass10", np.where(right_half, 0, labels))
    write_stage(tmp_path / "masks/pass11", remove_grits(labels, lost_id))
    steps = dgwseg.track_wear(tmp_path / "masks", out=tmp_path / "out")["steps"]
    counts = [(step["to"], step["broken"], step["more_exposed"], step["lost"]) for step in steps]
    assert counts == [("pass10", 1, 0, 0), ("pass11", 0, 1, 1)]
    rows = read_csv_rows(tmp_path / "out/tracks.csv")
    (track_id,) = (row["track"] for row in rows if row["stage"] == "pass9" and row["grit"] == str(lost_id))
    assert [row["fate"] for row in rows if row["track"] == track_id] == ["first", "kept", "lost"]


def test_track_wear_names_images_of_different_spots(tmp_path):
    write_stage(tmp_path / "a", simulate_labels(2))
    write_stage(tmp_path / "b", simulate_labels(3))
    with pytest.raises(dgwseg.InputError, match="a/spot and b/spot were not compared"):
        dgwseg.track_wear(tmp_path, stages=["a", "b"])
    with pytest.raises(dgwseg.InputError, match="each stage in a subdirectory"):
        dgwseg.track_wear(tmp_path / "a")


def test_track_wear_corrects_a_missed_grit_and_a_detected_hole(tmp_path):
    sample = generate_disc_sample(7, (384, 384))
    missed_id = 40
    lost_id = 80
    detected_hole_id = 100
    hole_mask = np.isin(sample.labels, (lost_id, detected_hole_id))
    later_image = sample.pixels.copy()
    later_image[hole_mask] = np.random.default_rng(0).normal(70, 12, (hole_mask.sum(), 1))
    later_labels = relabel_sequential(remove_grits(sample.labels, (missed_id, lost_id)))
    stages = {
        "a": (sample.pixels, sample.labels),
        "b": (later_image // 2, later_labels),
        "c": (later_image, later_labels),
    }
    provenance_json = Provenance(ModelRecord(name="model", simulated=False, scores={}), scale=2).to_json()
    for stage, (image, labels) in stages.items():
        write_image(tmp_path / "images" / stage / "spot.tif", image)
        write_labels(tmp_path / "masks" / stage / "spot.tif", labels, provenance_json=provenance_json)
    with pytest.raises(dgwseg.InputError, match=r"A model predicted a/spot.*input="):
        dgwseg.track_wear(tmp_path / "masks", stages=list(stages))

    steps = dgwseg.track_wear(tmp_path / "masks", images=tmp_path / "images", stages=list(stages))["steps"]
    assert steps[0]["lost_share_ci"] is None  # the model has no validation
    assert "error is unknown" in steps[0]["unknown_model_error"]
    kept_count = sample.labels.max() - 3
    counts = [(step["kept"], step["lost"], step["new"], step["unsure"]) for step in steps]
    assert counts == [(kept_count, 2, 0, 1), (kept_count, 0, 0, 0)]


def test_wear_command_suggested_by_synth_finds_the_simulated_losses(tmp_path):
    arguments = ["count=1", "types=II", "size=320", "wear.stages=3", "wear.lost=0.2", "out=worn"]
    output = run_cli("synth", *arguments, cwd=tmp_path)
    assert "(simulated)" in run_suggested_command(output, "Next: ", "out=result", cwd=tmp_path)
    ground_truth = json.loads((tmp_path / "worn/truth.json").read_bytes())["images"]
    rows = read_csv_rows(tmp_path / "result/tracks.csv")
    for earlier, later in pairwise(ground_truth):
        labels_by_track = {row["track"]: int(row["grit"] or 0) for row in rows if row["image"] == earlier["image"]}
        lost_tracks = [row["track"] for row in rows if row["image"] == later["image"] and row["fate"] == "lost"]
        assert len(lost_tracks) > 2
        assert all(labels_by_track[track] for track in lost_tracks)
        assert {earlier["grits"][labels_by_track[track] - 1] for track in lost_tracks} <= set(later["lost"])
    assert "Lost: before and after" in (tmp_path / "result/report.html").read_text(encoding="utf-8")
