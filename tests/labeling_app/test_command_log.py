import json
import shutil

import pytest
import shapely
from session_client import open_client
from support import write_disc_sample

from dgwseg.labeling_app import document
from dgwseg.labeling_app.session import JOURNAL_FILENAME


@pytest.fixture(autouse=True)
def image(tmp_path):
    write_disc_sample(tmp_path / "in", "a", 0)


def get_label_areas(client):
    return sorted(round(label["outline"].area) for label in client.get_labels())


@pytest.mark.parametrize(
    ("retained_keys", "is_file_written"),
    [({"command"}, False), ({"command", "change"}, False), ({"command", "change"}, True)],
)
def test_interrupted_command_takes_effect_once_after_a_restart(tmp_path, retained_keys, is_file_written):
    label_path = tmp_path / "project/labels/a.geojson"
    journal_path = tmp_path / "project" / JOURNAL_FILENAME
    with open_client(tmp_path) as client:
        client.execute("draw", shapely.box(0, 0, 30, 10))
        shutil.copy(label_path, tmp_path / "before")
        cut_id = client.execute("cut", shapely.LineString([(10, -1), (10, 11)]), client.get_labels())["id"]
    records = [json.loads(line) for line in journal_path.read_text().splitlines() if line]
    records = [record for record in records if record["id"] != cut_id or record.keys() & retained_keys]
    journal_path.write_text("".join(json.dumps(record) + "\n" for record in records) + '{"id": "trunca')
    if not is_file_written:
        shutil.copy(tmp_path / "before", label_path)

    with open_client(tmp_path) as client:
        client.send(type="command", command=next(record["command"] for record in records if record["id"] == cut_id))
        assert client.wait_for_result(cut_id)["status"] == "saved"
        assert get_label_areas(client) == [100, 200]
        client.execute("revert", commandId=cut_id)
        assert get_label_areas(client) == [300]


def test_undo_of_a_refused_click_leaves_the_label_before_it(tmp_path):
    with open_client(tmp_path) as client:
        client.submit("draw", shapely.box(0, 0, 30, 10))
        click_id = client.submit("prompt", points=[[50, 50]], view=[0, 0, 96, 96])
        assert client.execute("revert", commandId=click_id)["status"] == "unchanged"
        assert client.wait_for_result(click_id)["status"] == "refused"
        assert get_label_areas(client) == [300]


def test_failed_write_is_reported_and_changes_nothing(tmp_path, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(28, "No space left on device")

    with open_client(tmp_path) as client:
        with monkeypatch.context() as patch:
            patch.setattr(document, "write_text", raise_disk_full)
            result = client.execute("draw", shapely.box(0, 0, 30, 10))
        assert (result["status"], result["message"]) == ("failed", "No space left on device")
        client.execute("draw", shapely.box(0, 20, 10, 30))
        assert get_label_areas(client) == [100]


def test_damaged_label_file_is_reported_and_not_overwritten(tmp_path):
    with open_client(tmp_path) as client:
        path = client.session.project.get_label_path("a")
        path.write_text('{"type": "FeatureColl')
        client.wait_until(lambda: "JSON is invalid" in (client.state["imageError"] or ""))
        assert client.execute("draw", shapely.box(0, 0, 30, 10))["status"] == "refused"
        assert path.read_text() == '{"type": "FeatureColl'
        path.write_text(shapely.to_geojson(shapely.box(0, 0, 5, 5)))
        client.wait_until(lambda: get_label_areas(client) == [25] and not client.state["imageError"])
