import json

import numpy as np
import pytest
import shapely
from session_client import open_client
from support import generate_disc_sample, read_csv_rows, write_disc_sample

import dgwseg
from dgwseg.data.reading import load_samples


@pytest.mark.parametrize("as_feature_list", [False, True])
def test_project_labels_keep_their_meaning_after_a_save_from_qupath(tmp_path, as_feature_list):
    write_disc_sample(tmp_path / "in", "a", 0, tmp_path / "masks")
    with open_client(tmp_path) as client:
        project = client.session.project
        client.execute("draw", shapely.box(10, 10, 20, 20), className="sharp")
        client.execute("draw", shapely.box(10, 30, 20, 40), className="blunt")
        last_draw = client.execute("draw", shapely.box(10, 50, 20, 60), className="hole (no grit)")
        client.execute("specimen", shapely.box(0, 0, 48, 96), mode="replace")
        path = project.get_label_path("a")
        features = json.loads(path.read_bytes())["features"]
        path.write_text(
            json.dumps(features if as_feature_list else {"type": "FeatureCollection", "features": features})
        )

        measurement = dgwseg.measure(tmp_path / "masks", images=tmp_path / "in", region=project.label_directory)
        assert measurement.summary["wheels"][0]["specimen_area_px"] == 48 * 96
        (sample,) = load_samples(dgwseg.DataConfig(images=str(tmp_path / "in"), masks=str(path.parent)).to_source())
        assert sample.coverage.is_sparse
        assert sorted(sample.class_map.get_label_names(sample.labels)) == ["blunt", "sharp"]
        assert client.execute("revert", commandId=last_draw["id"])["status"] == "saved"


def test_project_imports_labels_on_reopening_once_and_without_modifying_them(tmp_path):
    for seed, name in enumerate("ab"):
        write_disc_sample(tmp_path / "in", name, seed, tmp_path / "masks")
    original_content = (tmp_path / "masks/a.tif").read_bytes()
    true_labels = generate_disc_sample(0).labels
    with open_client(tmp_path) as client:
        client.execute("draw", shapely.box(0, 0, 2, 2))

    data = {"masks": str(tmp_path / "masks"), "labelled": "all"}
    with open_client(tmp_path, data=data) as client:
        assert len(client.get_labels()) == true_labels.max() + 1
        saved_labels = dgwseg.read_labels(client.session.project.get_label_path("b"), (96, 96))
        np.testing.assert_array_equal(saved_labels, generate_disc_sample(1).labels)
        client.wait_until(lambda: all(image["isDone"] for image in client.state["images"]))
        client.execute("delete", targets=client.get_labels())
    roles = [row["role"] for row in read_csv_rows(tmp_path / "project/inputs.csv") if "masks" in row["path"]]
    assert roles == ["labels", "labels"]

    with open_client(tmp_path, data=data) as client:
        assert not client.get_labels()
    roles = [row["role"] for row in read_csv_rows(tmp_path / "project/inputs.csv") if "masks" in row["path"]]
    assert roles == ["unused", "unused"]
    assert (tmp_path / "masks/a.tif").read_bytes() == original_content


def test_pixel_size_command_changes_one_cell_of_a_table_from_excel_and_is_undone(tmp_path):
    for seed, name in enumerate("abc"):
        write_disc_sample(tmp_path / "in", name, seed)
    text = "Prüfung 7;;\r\nimage;Pixel size (nm);note\r\na;500;Körner\r\nb;;-\r\nc;;\r\n"
    with open_client(tmp_path, "b") as client:
        table_path = client.session.project.table_path
        table_path.write_bytes(text.encode("cp1252"))
        result = client.execute("pixelSize", images=["b"], pixelSizeUm=2.5)
        assert table_path.read_bytes() == text.replace("b;;", "b;2,5 um;").encode("cp1252")
        client.wait_until(lambda: (client.state["pixelSize"] or {}).get("valueUm") == 2.5)
        client.execute("revert", commandId=result["id"])
        assert table_path.read_bytes() == text.encode("cp1252")
