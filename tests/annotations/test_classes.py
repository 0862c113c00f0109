"""Classes and wear flats in every label format."""

import json
import zipfile

import numpy as np
import pytest
import tifffile
from roifile import ROI_TYPE, ImagejRoi

from dgwseg.annotations.annotation import Mark
from dgwseg.annotations.class_counts import count_classes
from dgwseg.annotations.class_map import build_class_map
from dgwseg.annotations.class_names import format_class_name, get_class_color, parse_class_name, validate_class_name
from dgwseg.annotations.export import write_geojson, write_labels, write_roi_set
from dgwseg.annotations.provenance import ModelRecord, Provenance, read_provenance
from dgwseg.annotations.reading import convert_array_to_annotation, read_annotation
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError

SHAPE = (40, 100)
CLASSIFY = LabelRules(classify=True)


def make_square(left, top=5, side=10):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def write_geojson_shapes(path, shapes):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": points[0]}
            if len(points) == 1
            else {"type": "Polygon", "coordinates": [[*points, points[0]]]},
            "properties": {"classification": {"name": name}} if name else {},
        }
        for name, points in shapes
    ]
    path.with_suffix(".geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path.with_suffix(".geojson")


def write_labelme_shapes(path, shapes):
    entries = [
        {"label": name, "points": points, "shape_type": "point" if len(points) == 1 else "polygon"}
        for name, points in shapes
    ]
    path.with_suffix(".json").write_text(json.dumps({"shapes": entries}))
    return path.with_suffix(".json")


def write_coco_shapes(path, shapes):
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": index, "name": name} for index, (name, _) in enumerate(shapes)],
        "annotations": [
            {"image_id": 1, "category_id": index, "segmentation": [np.ravel(points).tolist()]}
            for index, (_, points) in enumerate(shapes)
        ],
    }
    path.with_suffix(".json").write_text(json.dumps(document))
    return path.with_suffix(".json")


def write_roi_shapes(path, shapes):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
        for index, (name, points) in enumerate(shapes):
            roi = ImagejRoi.frompoints(points, name=f"{name}-{index}")
            roi.roitype = ROI_TYPE.POINT if len(points) == 1 else ROI_TYPE.POLYGON
            archive.writestr(f"{index}.roi", roi.tobytes())
    return path.with_suffix(".zip")


WRITERS = [write_geojson_shapes, write_labelme_shapes, write_roi_shapes, write_coco_shapes]


def read_counts(path, rules=None):
    annotation = read_annotation(path, SHAPE, rules)
    return count_classes(annotation.labels, annotation.class_map)


@pytest.mark.parametrize("write_shapes", WRITERS)
@pytest.mark.parametrize("flat_class", ["Wear flat*", "wear_flat", "flat"])
def test_outlines_give_classes_flats_and_non_grit_objects(tmp_path, write_shapes, flat_class):
    shapes = [
        ("whole", make_square(0)),
        ("Pull-out", make_square(20)),
        ("flat", make_square(40)),
        (flat_class, make_square(41, 6, 4)),
        (flat_class, make_square(46, 11, 3)),
        ("chip (no grit)", make_square(60, side=6)),
    ]
    counts = read_counts(write_shapes(tmp_path / "a", shapes))
    assert counts.grit_class_names == ["whole", "flat"]
    assert counts.areas == {"whole": 100, "flat": 100, "Pull-out": 100, "chip": 36}
    assert counts.non_grit_names == {"Pull-out", "chip"}
    assert counts.wear_flat_areas.tolist() == [0, 25]


@pytest.mark.parametrize("write_shapes", WRITERS[:3])
def test_points_classify_outlines_or_stand_alone(tmp_path, write_shapes):
    shapes = [
        ("grit", make_square(0)),
        ("grit", make_square(20)),
        ("dull", [[25, 10]]),
        ("sharp", [[50, 30]]),
        ("pull-out", [[70, 30]]),
    ]
    annotation = read_annotation(write_shapes(tmp_path / "a", shapes), SHAPE, CLASSIFY)
    class_map = annotation.class_map
    assert class_map.get_label_names(annotation.labels) == ["grit", "dull"]
    assert [class_map.names[class_map.indices[30, x] - 1] for x in (50, 70)] == ["sharp", "pull-out"]
    assert np.argwhere(annotation.marks & Mark.POINT).tolist() == [[30, 50]]


def test_conflicting_points_and_stray_flats_are_reported(tmp_path):
    shapes = [("", make_square(0)), ("whole", [[2, 8]]), ("flat", [[7, 8]]), ("Wear flat*", make_square(50))]
    annotation = read_annotation(write_geojson_shapes(tmp_path / "a", shapes), SHAPE)
    assert annotation.class_map.get_label_names(annotation.labels) == [""]
    assert "1 outlines hold points of different classes" in annotation.warnings[0]
    assert "1 wear flats lie in no grit" in annotation.warnings[1]


def test_custom_classes_need_a_setting(tmp_path):
    path = write_geojson_shapes(tmp_path / "a", [("Diamond", make_square(0)), ("Pore", make_square(20))])
    with pytest.raises(InputError, match=r"grit_classes.*classify=true"):
        read_counts(path)
    assert read_counts(path, CLASSIFY).grit_class_names == ["Diamond", "Pore"]
    assert read_counts(path, LabelRules("diamond")).counts == {"Diamond": 1}
    counts = read_counts(path, LabelRules("diamond", classify=True))
    assert counts.grit_class_names == ["Diamond"]
    assert counts.counts == {"Diamond": 1, "Pore": 1}


def test_fiji_point_counters_are_classes(tmp_path):
    roi = ImagejRoi.frompoints([[5, 5], [20, 5], [40, 5]])
    roi.roitype = ROI_TYPE.POINT
    roi.counters = np.array([0, 2, 2], np.uint8)
    roi.tofile(tmp_path / "a.roi")
    class_map = read_annotation(tmp_path / "a.roi", SHAPE, CLASSIFY).class_map
    assert class_map.names == ("counter 0", "counter 2")
    assert class_map.indices[5, [5, 20, 40]].tolist() == [1, 2, 2]


def test_mask_values_are_classes_unless_they_are_ids():
    mask = np.zeros(SHAPE, np.uint8)
    for index, value in enumerate([1, 2, 2, 3, 1, 1, 2]):
        mask[5:15, 14 * index : 14 * index + 10] = value
    annotation = convert_array_to_annotation(mask, "a", LabelRules([1, 2], classify=True))
    assert count_classes(annotation.labels, annotation.class_map).counts == {"1": 3, "2": 3, "3": 1}
    assert annotation.labels.max() == 6
    ids = np.where(mask > 0, 1 + np.arange(SHAPE[1]) // 14, 0)
    assert convert_array_to_annotation(ids, "a", CLASSIFY).class_map is None


@pytest.mark.parametrize(
    ("write", "name"), [(write_labels, "a.tif"), (write_geojson, "a.geojson"), (write_roi_set, "a.zip")]
)
def test_export_round_trips_classes(tmp_path, write, name):
    objects = np.zeros(SHAPE, np.int32)
    for index in range(5):
        objects[5:15, 10 * index : 10 * index + 10] = index + 1
    objects[30:] = -1
    wear_flats = np.zeros(SHAPE, bool)
    wear_flats[8:12, 5:25] = True
    class_names = ['a/"b" 2', "Körner", "pore", "", "pull-out"]
    labels, class_map = build_class_map(objects, class_names, wear_flats, non_grit_names=["pore", "pull-out"])
    write(tmp_path / name, labels, class_map=class_map)
    counts = read_counts(tmp_path / name)
    assert counts.grit_class_names == ['a/"b" 2', "Körner", ""]
    assert counts.counts == {"pull-out": 1, 'a/"b" 2': 1, "Körner": 1, "pore": 1}
    assert counts.non_grit_names == {"pore", "pull-out"}
    assert counts.wear_flat_areas.tolist() == [20, 40, 0]
    assert counts.specimen_area == 3000
    if write is write_labels:
        assert np.array_equal(tifffile.imread(tmp_path / name), labels)


def test_ignored_objects_do_not_count():
    objects = np.array([[1, 0, 2, 0, 3, 0, 4]], np.int32)
    labels, class_map = build_class_map(objects, ["whole", "pull-out", "pull-out", "flat"])
    labels[:, :3] = -1
    assert count_classes(labels, class_map).counts == {"whole": 0, "flat": 1, "pull-out": 1}


def test_class_names_round_trip_and_have_distinct_colors():
    assert parse_class_name(format_class_name("pore", is_grit=False)) == ("pore", False)
    assert format_class_name("pull-out", is_grit=False) == "pull-out"
    names = ["whole", "pull-out", "dull", "sharp"]
    assert len({get_class_color(name, names) for name in names}) == 4
    for name in ("", "Bond*", "ignore", "Unclassified"):
        with pytest.raises(InputError):
            validate_class_name(name)


def test_prediction_with_an_edited_class_counts_as_manual_labels(tmp_path):
    labels, class_map = build_class_map(np.array([[1, 0, 2, 2, 0, 3]], np.int32), ["dull", "sharp", "sharp"])
    path = tmp_path / "a.geojson"
    provenance = Provenance(ModelRecord("model", False, {}))
    write_geojson(path, labels, provenance_json=provenance.to_json(), class_map=class_map)
    path.write_text(path.read_text() + "\n")
    assert read_provenance(path).model.name == "model"
    path.write_text(path.read_text().replace('"name":"sharp"', '"name":"dull"', 1))
    assert read_provenance(path) is None
