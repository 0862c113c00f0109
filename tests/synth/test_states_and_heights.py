import json

import numpy as np
import pytest
from support import run_cli

from dgwseg.annotations.reading import read_annotation
from dgwseg.config.synth import SynthSettings
from dgwseg.exceptions import InputError
from dgwseg.synth.grit_states import GritState, apply_grit_states
from dgwseg.synth.wheels import iter_simulations, simulate_scene
from dgwseg.topography.image_topography import measure_topography
from dgwseg.topography.reading import read_height_map


def test_heights_leave_the_image_and_its_labels_unchanged():
    (plain,) = iter_simulations(SynthSettings(count=1, size=96))
    (scanned,) = iter_simulations(SynthSettings(count=1, size=96, heights=True))
    assert plain.height_map is None
    assert np.array_equal(plain.sample.pixels, scanned.sample.pixels)
    assert np.array_equal(plain.sample.labels, scanned.sample.labels)


def test_apply_grit_states_only_removes_material():
    scene, _ = simulate_scene(SynthSettings(classes=True), "II", np.random.default_rng(0))
    states = np.arange(scene.labels.max() + 1) % len(GritState)
    worn = apply_grit_states(scene, states, np.random.default_rng(0))
    pixel_states = states[scene.labels]
    assert (worn.height <= scene.height).all()
    assert np.array_equal(worn.height[pixel_states == GritState.WHOLE], scene.height[pixel_states == GritState.WHOLE])
    assert not worn.labels[pixel_states == GritState.PULL_OUT].any()
    assert (worn.height[worn.cavity_labels > 0] < 0).all()
    assert (pixel_states[worn.flat_mask] == GritState.FLAT).all()
    for label in np.unique(worn.labels[worn.flat_mask]):
        is_grit = worn.labels == label
        assert (worn.height[is_grit & worn.flat_mask] == worn.height[is_grit].max()).all()


def test_partial_labels_have_the_classes_of_their_grits_only():
    (complete,) = iter_simulations(SynthSettings(count=1, types="II", classes=True))
    (partial,) = iter_simulations(SynthSettings(count=1, types="II", classes=True, labelled_share=0.5))
    assert partial.ground_truth["class_counts"] == complete.ground_truth["class_counts"]
    assert len(partial.ground_truth["class_names"]) == partial.sample.labels.max() < complete.sample.labels.max()
    assert not partial.sample.class_map.indices[(complete.sample.labels > 0) & (partial.sample.labels == 0)].any()


def test_section_has_no_classes():
    with pytest.raises(InputError, match="classes=True"):
        SynthSettings(classes=True, surface="section")


def test_synth_command_writes_classes_flats_and_heights_with_their_truth(tmp_path):
    run_cli("synth", "out=wheel", "count=1", "types=II", "size=320", "classes=true", "heights=true", cwd=tmp_path)
    (truth,) = json.loads((tmp_path / "wheel" / "truth.json").read_bytes())["images"]
    annotation = read_annotation(tmp_path / "wheel" / "masks" / f"{truth['image']}.tif", None)
    assert annotation.class_map.get_label_names(annotation.labels) == truth["class_names"]
    assert annotation.class_map.non_grit_labels.max() == truth["class_counts"]["pull-out"] > 0
    assert annotation.class_map.wear_flats.mean() == truth["wear_flat_fraction"] > 0

    height_map = read_height_map(tmp_path / "wheel" / "heights" / f"{truth['image']}.tif")
    assert height_map.simulated
    assert height_map.pixel_width_um == truth["pixel_size_um"]
    errors_um = measure_topography(height_map, annotation.labels).protrusion_um[1:] - truth["protrusions_um"]
    assert np.nanmedian(np.abs(errors_um)) < 1
