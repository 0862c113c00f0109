"""Planted errors, with reviewers who look and who do not."""

import numpy as np
import pytest
from references.audit_trials import create_trials

from dgwseg.auditing.session import AuditSession, create_plan
from dgwseg.config.measurement import MeasurementConfig
from dgwseg.data.inventory import InputInventory


@pytest.fixture(scope="module")
def trials():
    return create_trials(3)


@pytest.fixture
def open_session(trials, tmp_path):
    def create_session():
        images = list(trials.images.values())
        plan = create_plan(images, "id", "model")
        configs = {"wheel": MeasurementConfig()}
        return AuditSession(tmp_path, plan, images, wheel_configs=configs, reviewer="R", inventory=InputInventory())

    return create_session


def get_inner_point(outline):
    row, column = np.argwhere(outline.mask).mean(axis=0)
    return outline.box.left + column, outline.box.top + row


def test_attentive_reviewer_catches_both_kinds_of_error_and_changes_no_figure(trials, open_session):
    session = open_session()
    errors = []
    for _ in range(24):
        if error := session.open_frame.planted_error:
            errors.append(error)
            assert session.open_frame.editor.toggle_outline(get_inner_point(error.outline))
        session.accept_frame()
    assert {error.is_omission for error in errors} == {True, False}
    assert (session.record.caught_count, session.record.planted_count) == (6, 6)
    (wheel,) = session.measure_wheels()
    assert wheel.area_fraction.value == pytest.approx(trials.true_figures["wheel"][1].value)
    assert wheel.audit.agreement == pytest.approx(1)


def test_frames_accepted_unseen_give_no_interval_even_after_restart(open_session):
    session = open_session()
    while len(session.reviews) < 16:
        session.accept_frame()
    (wheel,) = open_session().measure_wheels()
    assert "caught 0 of 4 planted errors" in wheel.unknown_error_reason
    assert not wheel.density.has_interval


def test_missed_error_is_reverted_and_void_if_reviewer_restores_it(open_session):
    session = open_session()
    while not session.open_frame.missed_error:
        session.accept_frame()
    frame = session.open_frame
    assert frame.index == len(session.reviews) - 1
    assert len(frame.editor.state.outlines) == len(frame.editor.image.outline_index.find_outlines(frame.editor.frame))
    assert session.record.planted_count == 1
    if frame.missed_error.is_omission:
        frame.editor.toggle_outline(get_inner_point(frame.missed_error.outline))
    else:
        frame.editor.add_outline(frame.missed_error.outline)
    session.accept_frame()
    assert session.record.planted_count == 0


def test_previous_frame_can_be_corrected(open_session):
    session = open_session()
    while len(session.reviews) < 5 or session.open_frame.index < 5:
        session.accept_frame()
    session.open_previous_frame()
    session.open_frame.editor.remove_all_outlines()
    session.accept_frame()
    assert session.open_frame.index == 5
    assert [len(review.outlines) > 0 for review in open_session().reviews] == [True] * 4 + [False]
