"""The command, the Python API and the route through saved masks give the same figures."""

import json
import sys
from dataclasses import replace

import pytest
from hydra.core.config_store import ConfigStore
from hypothesis import given
from hypothesis import strategies as st
from properties.checks import (
    QuestionCounter,
    assert_same_figures,
    get_wheel_settings,
    index_by_batch,
    temporary_directory,
    with_examples,
)
from properties.lot_files import write_lot
from properties.lots import get_sample, lots_with_layouts

import dgwseg
from dgwseg.cli import app
from dgwseg.cli.measure import main


@pytest.fixture
def run_measure(monkeypatch):
    """Run dgwseg-measure in this process, from its argument parser on, and return its summary.json."""
    monkeypatch.setattr(app, "configure_logging", lambda: None)  # it would detach the log from pytest for later tests
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")

    def run(**settings):
        arguments = [f"{key}={value}" for key, value in settings.items() if value is not None]
        monkeypatch.setattr(sys, "argv", ["dgwseg-measure", *arguments])
        ConfigStore.instance().repo.pop("measure_schema.yaml", None)  # each call registers it
        main()
        return json.loads((settings["out"] / "summary.json").read_bytes())

    return run


def assert_same_wheels(actual, expected):
    actual_wheels = index_by_batch(actual)
    expected_wheels = index_by_batch(expected)
    assert actual_wheels.keys() == expected_wheels.keys()
    for batch, wheel in expected_wheels.items():
        assert_same_figures(actual_wheels[batch], wheel)


def test_command_and_api_agree(run_measure):
    questions = QuestionCounter()

    @with_examples(4)
    @given(lots_with_layouts(max_wheel_count=2))
    def check_lot(lot_with_layout):
        lot, layout = lot_with_layout
        with temporary_directory() as directory:
            stored = write_lot(directory, lot, layout)
            measurement = questions.measure(layout, **stored.get_arguments())
            settings = {"input": stored.images, "masks": stored.masks, "table": stored.table, "out": directory / "out"}
            if questions.last_answers:
                with pytest.raises(SystemExit, match="|".join(questions.last_answers)):
                    run_measure(**settings)
            assert_same_wheels(run_measure(**settings, **questions.last_answers), measurement.summary)

    check_lot()


def test_model_saved_predictions_and_arrays_agree(model):
    # An estimated scale depends on the wheel's other images and on its grade, which only some routes know.
    model = replace(model, scale=model.card.scale)
    questions = QuestionCounter()

    @with_examples(6)
    @given(lots_with_layouts(with_images=True, max_wheel_count=2), st.sampled_from(["masks", "geojson", "rois"]))
    def check_lot(lot_with_layout, saved_format):
        lot, layout = lot_with_layout
        with temporary_directory() as directory:
            stored = write_lot(directory, lot, layout)
            direct = questions.measure(layout, model=model, images=stored.images, table=stored.table)
            extras = {saved_format} - {"masks"}
            settings = {"table": stored.table} | questions.last_answers
            dgwseg.predict(model, stored.images, directory / "predicted", extras, **settings)
            saved = dgwseg.measure(directory / "predicted" / saved_format, images=stored.images, **settings)
        assert_same_wheels(saved.summary, direct.summary)
        for wheel in lot:
            pixel_size_um = wheel.pixel_size_um
            masks = [model.predict(get_sample(seed).pixels, pixel_size_um) for seed in wheel.seeds]
            (summary,) = dgwseg.measure(masks, **get_wheel_settings(wheel)).summary["wheels"]
            assert_same_figures(summary, index_by_batch(direct.summary)[wheel.batch])

    check_lot()
