import json
from dataclasses import replace

import numpy as np
import psutil
import pytest
import shapely
from session_client import SessionClient, open_client
from support import generate_disc_sample, read_csv_rows, write_disc_sample

import dgwseg
from dgwseg.config.training import AugmentConfig
from dgwseg.exceptions import InputError
from dgwseg.imaging.tiff import write_image
from dgwseg.labeling_app import background_training, proposals
from dgwseg.labeling_app.measurement_form import parse_form
from dgwseg.labeling_app.messages import describe_error, parse_number
from dgwseg.labeling_app.training_status import BackgroundTrainingStatus
from dgwseg.metrics.scores import score_image


def test_proposals_cover_the_image_once_across_tiles(tmp_path, trained_run, monkeypatch):
    monkeypatch.setattr(proposals, "TILE_SIZE", 100)
    true_labels = write_disc_sample(tmp_path / "in", "a", 0, shape=(240, 336)).labels
    with open_client(tmp_path, model=str(trained_run)) as client:
        client.execute("check", shapely.box(0, 0, 336, 240), client.wait_for_proposals())
        assert client.state["proposalProgress"]["finishedCount"] >= 4
        assert not client.get_proposals()
        saved_labels = dgwseg.read_labels(client.session.project.get_label_path("a"), true_labels.shape)
    assert score_image(true_labels, saved_labels).matching.counts.f1 > 0.95


def test_proposals_are_edited_as_labels_are_and_return_on_undo(tmp_path):
    write_disc_sample(tmp_path / "in", "a", 0)
    with open_client(tmp_path) as client:
        first, second, third, fourth, *others = sorted(
            client.wait_for_proposals(), key=lambda shape: -shape["outline"].area
        )
        x = first["outline"].centroid.x
        results = [
            client.execute("cut", shapely.LineString([(x, -1), (x, 97)]), [first]),
            client.execute("merge", targets=[second, third]),
            client.execute("delete", targets=[fourth]),
        ]
        assert (len(client.get_labels()), len(client.get_labels("rejected"))) == (3, 1)
        assert client.execute("accept", targets=[fourth])["status"] == "refused"
        for result in reversed(results):
            client.execute("revert", commandId=result["id"])
        assert not client.get_labels()
        assert len(client.get_proposals()) == len(others) + 4


def test_specimen_command_adds_subtracts_and_hides_proposals_outside(tmp_path):
    write_disc_sample(tmp_path / "in", "a", 0)
    with open_client(tmp_path) as client:
        proposal_count = len(client.wait_for_proposals())
        excluded = client.state["detected"]["excluded"]
        client.execute("specimen", shapely.box(-20, -20, 48, 120), mode="subtract", excluded=excluded)
        assert all(shape["outline"].centroid.x > 48 for shape in client.get_proposals())
        client.execute("specimen", shapely.box(24, 0, 50, 96), mode="add", excluded=excluded)
        assert [shape["outline"].area for shape in client.get_labels("background")] == [24 * 96]
        client.execute("specimen", mode="detect")
        assert len(client.get_proposals()) == proposal_count


def test_classes_are_learnt_for_the_proposals_on_screen_and_measured(tmp_path):
    sample = generate_disc_sample(0, (144, 192))
    is_red = (sample.labels > 0) & (sample.labels % 2 == 0)
    sample.pixels[is_red, 1:] //= 2
    write_image(tmp_path / "in/a.tif", sample.pixels)

    def get_true_class(shape):
        x, y = shape["outline"].centroid.coords[0]
        return "red" if is_red[int(y), int(x)] else "grey"

    with open_client(tmp_path) as client:
        shapes = sorted(client.wait_for_proposals(), key=lambda shape: shape["outline"].bounds)
        for class_name in ("red", "grey"):
            targets = [shape for shape in shapes if get_true_class(shape) == class_name][:4]
            client.submit("classify", targets=targets, className=class_name)
        client.wait_until(lambda: all(shape["className"] for shape in client.shapes.values()))
        assert {shape["id"] for shape in shapes} == client.shapes.keys()
        assert np.mean([shape["className"] == get_true_class(shape) for shape in client.get_proposals()]) > 0.9
        assert client.session.certification.measure_wheels() == []
    (wheel,) = json.loads((tmp_path / "project/report/summary.json").read_bytes())["wheels"]
    assert wheel["class_fractions"]["red"] == pytest.approx(0.5, abs=0.1)


def test_find_next_region_needs_no_training_and_skips_checked_images(tmp_path):
    for seed, name in enumerate("ab"):
        write_disc_sample(tmp_path / "in", name, seed)
    with open_client(tmp_path) as client:
        for name in "ab":
            assert client.session.find_next_region()["image"] == name
            client.execute("check", shapely.box(0, 0, 96, 96), image=name)
        with pytest.raises(InputError, match="No large region"):
            client.session.find_next_region()


def test_report_is_outdated_by_the_form_the_pixel_size_and_the_specimen(tmp_path):
    write_disc_sample(tmp_path / "in", "a", 0)
    with open_client(tmp_path) as client:
        certification = client.session.certification
        preferences = client.session.preferences
        preferences.update(form={"grade": "D126"})
        assert certification.measure_wheels() == [{"image": "a", "text": "It has no pixel size."}]
        for apply_change in (
            lambda: client.execute("pixelSize", images=["a"], pixelSizeUm=4),
            lambda: preferences.update(form={"grade": "D64"}),
            lambda: client.execute("pixelSize", images=["a"], pixelSizeUm=5),
            lambda: client.execute("specimen", shapely.box(0, 0, 48, 96), mode="replace"),
        ):
            apply_change()
            assert certification.describe_state()["report"] != "current"
            assert certification.measure_wheels() == []
            assert certification.describe_state()["report"] == "current"
    (wheel,) = read_csv_rows(tmp_path / "project/report/wheels.csv")
    assert wheel["spec_grade"] == "D64"
    assert float(wheel["specimen_area_mm2"]) == pytest.approx(48 * 96 * 0.005**2)


def test_training_restarts_after_a_kill_and_a_tab_keeps_its_proposals_until_it_asks(tmp_path, trained_run):
    for seed, name in enumerate("ab"):
        write_disc_sample(tmp_path / "in", name, seed, shape=(96, 192))
    settings = {"epochs": 1, "augment": AugmentConfig(crop=64, crops_per_epoch=8), "model": str(trained_run)}
    with open_client(tmp_path, train=True, **settings) as client:
        other_client = SessionClient(client.session, "b")
        initial_proposals = other_client.wait_for_proposals()
        client.execute("check", shapely.box(0, 0, 192, 96), client.wait_for_proposals())

        def find_training_processes():
            return [child for child in psutil.Process().children() if "child_process" in " ".join(child.cmdline())]

        client.wait_until(find_training_processes)[0].kill()
        other_client.wait_until(lambda: other_client.state["proposalProgress"]["hasNewerModel"])
        assert other_client.get_proposals() == initial_proposals
        other_client.send(type="useLatestModel")
        assert not other_client.state["proposalProgress"]["hasNewerModel"]
        assert not {shape["id"] for shape in initial_proposals} & other_client.shapes.keys()


def test_short_round_does_not_replace_a_full_length_model(tmp_path, trained_run):
    write_disc_sample(tmp_path / "in", "a", 0, tmp_path / "masks", shape=(96, 192))
    data = {"masks": str(tmp_path / "masks"), "labelled": "all"}
    augment = AugmentConfig(crop=64, crops_per_epoch=8)
    with open_client(tmp_path, data=data, model=str(trained_run), augment=augment) as client:
        project = client.session.project
        grit_count = len(client.get_labels())
        project.model_directory.mkdir()
        for path in (trained_run / "model").iterdir():
            path.copy_into(project.model_directory)

        def train_short_round(previous_grit_count):
            status = BackgroundTrainingStatus(grit_count=previous_grit_count)
            callback = background_training._StatusCallback(project.directory, status, None)
            return background_training._train_round(project.config, project.source, 1, callback)

        assert train_short_round(grit_count - 1) is None
        status = train_short_round(grit_count // 2)
        background_training.write_status(project.directory, status)
        training = client.session.training
        client.wait_until(
            lambda: training.latest_model.directory == project.directory / status.draft_directory / "model"
        )
        assert (
            training.finished_model.card.id == dgwseg.load_model(trained_run).card.id != training.latest_model.card.id
        )


@pytest.mark.parametrize(
    ("text", "expected"), [("0,5", 0.5), (" 0.5 ", 0.5), (",25", 0.25), ("1,125", 1.125), ("200", 200)]
)
def test_parse_number_takes_a_decimal_comma(text, expected):
    assert parse_number(text, "Length") == expected


@pytest.mark.parametrize("text", ["", "0", "-1", "1,000", "1.000,5", "nan", "1e999", "5 mm"])
def test_parse_number_rejects_invalid_and_ambiguous_text(text):
    with pytest.raises(InputError, match=r"^Length: "):
        parse_number(text, "Length")


def test_parse_form_takes_the_spellings_of_an_order():
    config = parse_form({"grade": " d126", "concentration": "C62,5", "tolerance": "±7,5 %", "order": ""})
    assert np.allclose([config.spec.concentration, config.spec.tolerance_percent], [62.5, 7.5])
    assert (config.spec.band.name, config.certificate.order) == ("D126", None)


@pytest.mark.parametrize("form", [{"grade": "D127"}, {"concentration": "500"}, {"tolerance": "0,5"}])
def test_form_errors_give_no_command_line_advice(form):
    with pytest.raises(InputError) as error:
        parse_form(form)
    message = describe_error(error.value)
    assert next(iter(form)) in message.lower()
    assert "=" not in message
    assert "spec." not in message


def test_audit_keeps_its_model_gives_labels_and_lapses_with_the_specimen(tmp_path):
    write_disc_sample(tmp_path / "in", "a", 0, shape=(192, 288))
    with open_client(tmp_path, data={"pixel_size_um": 8}) as client:
        certification = client.session.certification
        assert certification.start_audit(is_new=False) == []
        audit_session = certification.audits.session
        while len(audit_session.reviews) < 8:
            audit_session.accept_frame()
        training = client.session.training
        newer_card = replace(training.finished_model.card, weights_id="newer")
        training.finished_model = replace(training.finished_model, name="newer", card=newer_card)
        assert certification.describe_state()["audit"]["hasNewerModel"]
        assert certification.measure_wheels() == []
        assert '"name": "pretrained"' in (tmp_path / "project/report/summary.json").read_text(encoding="utf-8")

        certification.import_audit_labels()
        client.wait_until(lambda: client.get_labels() and client.get_labels("checked"))
        assert certification.describe_state()["report"] == "current"
        result = client.execute("specimen", shapely.box(0, 0, 200, 192), mode="replace")
        assert not certification.describe_state()["audit"]["isUsable"]
        client.execute("revert", commandId=result["id"])
        assert certification.describe_state()["audit"]["isUsable"]
