import numpy as np
import pytest

from dgwseg.auditing.box import Box
from dgwseg.auditing.frame_editor import FrameEditor
from dgwseg.auditing.outline import Outline
from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.exceptions import InputError
from dgwseg.metrology.image_measurement import MeasurementSource, measure_image

FRAME = Box(0, 0, 60, 60)


@pytest.fixture
def editor():
    """Two 10×20 rectangles side by side, in an image whose last 10 rows are not specimen."""
    labels = np.zeros((60, 100), np.int32)
    labels[10:30, 10:20] = 1
    labels[10:30, 20:30] = 2
    labels[50:] = -1
    image = PredictedImage(measurement=measure_image(MeasurementSource(name="a"), labels), labels=labels)
    return FrameEditor(image, FRAME, image.outline_index.find_outlines(FRAME))


def get_areas(editor):
    return sorted(outline.area for outline in editor.state.outlines)


def make_loop(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom), (left, top + 1)]


def test_click_removes_and_restores_outline(editor):
    assert not editor.toggle_outline((40, 40))
    assert editor.toggle_outline((15, 15))
    assert get_areas(editor) == [200]
    assert editor.toggle_outline((15, 15))
    assert get_areas(editor) == [200, 200]


@pytest.mark.parametrize(
    ("points", "expected_areas"),
    [
        (make_loop(10, 10, 30, 30), [400]),
        (make_loop(28, 10, 38, 30), [160, 200, 200]),
        (make_loop(40, 45, 50, 70), [50, 200, 200]),
        ([(5, 20), (19.5, 20)], [90, 110, 200]),
    ],
    ids=["merge", "overlap", "clipped to specimen", "split"],
)
def test_stroke_changes_areas_and_can_be_undone(editor, points, expected_areas):
    editor.apply_stroke(points)
    assert get_areas(editor) == expected_areas
    editor.undo()
    assert get_areas(editor) == [200, 200]


@pytest.mark.parametrize("points", [make_loop(70, 10, 80, 20), [(5, 40), (40, 40)]])
def test_stroke_without_effect_is_refused(editor, points):
    with pytest.raises(InputError):
        editor.apply_stroke(points)
    assert not editor.can_undo


def test_object_of_non_grit_class_counts_only_in_classes(editor):
    editor.set_class((15, 15), "pull-out")
    editor.set_class((25, 15), "whole")
    truth = editor.image.compare_frame(Box(0, 0, 25, 60), editor.state.outlines).truth
    assert truth.area_fractions.tolist() == [0.5]
    assert truth.classes.counts == {"pull-out": 1, "whole": 0.5}


def test_outline_survives_json():
    outline = Outline.from_mask(np.random.default_rng(0).random((9, 7)) < 0.5, 3, 4, "flat")
    restored = Outline.from_json(outline.to_json())
    assert (restored.box, restored.class_name) == (outline.box, "flat")
    assert np.array_equal(restored.mask, outline.mask)
