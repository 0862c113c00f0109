import json

import numpy as np
import pytest
import shapely
from support import write_disc_sample

import dgwseg
from dgwseg.config.data import DataConfig
from dgwseg.data.reading import load_samples
from dgwseg.exceptions import InputError
from dgwseg.imaging.transforms import apply_orientation
from dgwseg.labeling_app import edits
from dgwseg.labeling_app.document import AnnotationDocument
from dgwseg.labeling_app.geometry import convert_to_stored_orientation, polygonize_mask, trace_smooth_outline
from dgwseg.labeling_app.shapes import AnnotationShape, Patch, ShapeKind, ShapeSet


def read_saved_areas(document):
    return sorted(np.bincount(dgwseg.read_labels(document.path, (60, 60)).clip(0).ravel())[1:])


def create_box(*bounds, class_name="unclassified"):
    return AnnotationShape(shapely.box(*bounds), class_name)


def test_edits_are_saved_and_reverted(tmp_path):
    document = AnnotationDocument(tmp_path / "a.geojson")
    patches = []
    history = []
    for compute_patch in (
        lambda shapes: edits.insert_outlines(shapes, [create_box(0, 0, 20, 10)]),
        lambda shapes: edits.insert_outlines(shapes, [create_box(15, 0, 30, 10)]),
        lambda shapes: edits.cut_outlines(shapes, list(shapes), shapely.LineString([(5, -1), (5, 11)])),
        lambda shapes: edits.merge_outlines(shapes, shapes.find_intersecting(shapely.LineString([(10, 5), (25, 5)]))),
        lambda shapes: edits.draw_outline(shapes, create_box(0, 0, 4, 10), list(shapes)),
    ):
        patches.append(compute_patch(document.shapes))
        document.apply_patch(patches[-1])
        history.append(read_saved_areas(document))
    assert history == [[200], [100, 200], [50, 100, 150], [50, 250], [40, 250]]
    for expected in reversed(history[:-1]):
        document.apply_patch(edits.revert_patch(document.shapes, patches.pop()))
        assert read_saved_areas(document) == expected


def test_insert_outlines_adds_no_sliver_beside_an_existing_grit():
    assert not edits.insert_outlines(ShapeSet([create_box(0, 0, 20, 20)]), [create_box(0, 0, 20.5, 20)])


def test_draw_outline_keeps_a_grit_that_was_not_on_screen():
    patch = edits.draw_outline(ShapeSet([create_box(0, 0, 5, 20)]), create_box(0, 0, 20, 20), targets=[])
    assert not patch.removed
    assert [shape.geometry.area for shape in patch.added] == [300]


def test_revert_patch_refuses_to_discard_or_overlap_a_later_edit():
    grit = create_box(0, 0, 20, 20)
    with pytest.raises(InputError, match="has changed its shapes"):
        edits.revert_patch(ShapeSet([grit.with_class("whole")]), Patch(added=[grit]))
    with pytest.raises(InputError, match="has changed its shapes"):
        edits.revert_patch(ShapeSet([create_box(1, 1, 21, 21)]), Patch(removed=[grit]))


def test_bond_is_clipped_by_grits_and_wear_flats_are_not(tmp_path):
    document = AnnotationDocument(tmp_path / "a.geojson")
    document.apply_patch(Patch(added=[create_box(0, 0, 20, 20)]))
    document.apply_patch(edits.mark_bond(document.shapes, shapely.box(15, 15, 30, 30)))
    outlines = [create_box(25, 25, 50, 50), create_box(2, 2, 8, 8, class_name="Wear flat*")]
    document.apply_patch(edits.insert_outlines(document.shapes, outlines))
    assert read_saved_areas(document) == [400, 625]
    assert [flat.geometry.area for flat in document.shapes.select_kind(ShapeKind.FLAT)] == [36]


def test_document_gives_stable_unique_ids_and_preserves_foreign_properties(tmp_path):
    path = tmp_path / "a.geojson"
    feature = {"type": "Feature", "geometry": shapely.geometry.mapping(shapely.box(0, 0, 5, 5))}
    parent = feature | {"properties": {"name": "external", "childObjects": [feature]}}
    path.write_text(json.dumps([feature, parent]))
    document = AnnotationDocument(path)
    assert len(document.shapes) == 3
    assert document.shapes.by_id.keys() == AnnotationDocument(path).shapes.by_id.keys()
    document.apply_patch(Patch(added=[create_box(20, 20, 22, 22)]))
    assert len(AnnotationDocument(path).shapes) == 4
    assert "external" in path.read_text()


def test_trace_smooth_outline_encloses_exactly_the_mask(tmp_path):
    mask = np.zeros((60, 60), bool)
    mask[5:55, 5:55] = np.random.default_rng(0).random((10, 10)).repeat(5, 0).repeat(5, 1) < 0.7
    mask |= np.hypot(*(np.indices(mask.shape) - 30)) < 12
    outline = trace_smooth_outline(mask)
    rows, columns = np.indices(mask.shape) + 0.5
    np.testing.assert_array_equal(shapely.contains_xy(outline, columns, rows), mask)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_convert_to_stored_orientation_inverts_the_rotation_of_pixels(orientation):
    stored_mask = np.zeros((30, 50), bool)
    stored_mask[2:7, 10:40] = True
    oriented_mask = np.ascontiguousarray(apply_orientation(stored_mask, orientation))
    (polygon,) = polygonize_mask(oriented_mask)
    assert convert_to_stored_orientation(polygon, oriented_mask.shape, orientation).equals(shapely.box(10, 2, 40, 7))


def test_annotated_mask_excludes_rejected_shapes_and_the_margin_of_a_checked_region(tmp_path):
    write_disc_sample(tmp_path / "in", "a", 0)
    shapes = [
        create_box(0, 0, 60, 60, class_name="Checked*"),
        create_box(10, 10, 20, 20),
        *(create_box(x, 20, x + 6, 26, class_name="Rejected*") for x in (30, 80)),
    ]
    AnnotationDocument(tmp_path / "labels/a.geojson").apply_patch(Patch(added=shapes))
    (sample,) = load_samples(DataConfig(images=str(tmp_path / "in"), masks=str(tmp_path / "labels")).to_source())
    assert np.unique(sample.labels).tolist() == [0, 1]
    assert sample.annotated_mask[23, [0, 33, 50, 57, 83]].tolist() == [True, True, True, False, False]
