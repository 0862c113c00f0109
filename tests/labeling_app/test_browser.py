"""The installed command, in Chromium and Firefox."""

import json
import os
import random
import signal
from contextlib import contextmanager

import numpy as np
import pytest
import shapely
from scipy.ndimage import center_of_mass
from selenium.webdriver import Keys
from selenium.webdriver.common.actions.mouse_button import MouseButton
from support import read_csv_rows, write_disc_sample
from window_driver import review_audit

import dgwseg
from dgwseg.imaging.tiff import write_image
from dgwseg.labeling_app.document import AnnotationDocument
from dgwseg.labeling_app.shapes import ShapeKind
from dgwseg.metrics.scores import score_image

IMAGE_NAME = "a & {{7}}" if os.name == "nt" else "<b>a & {{7}}"  # Windows forbids angle brackets in file names
IMAGE_SHAPE = (192, 288)
WITHOUT_TORCH = ("sam_weights=nowhere", "train=false")


def write_empty_image(directory, name):
    write_image(directory / f"{name}.tif", np.full((*IMAGE_SHAPE, 3), 90, np.uint8))


def read_shapes(server, name="a", kind=ShapeKind.GRIT):
    return AnnotationDocument(server.directory / f"project/labels/{name}.geojson").shapes.select_kind(kind)


def get_corners(left, top, size):
    return [(left, top), (left + size, top), (left + size, top + size), (left, top + size)]


@contextmanager
def suspend_server(server):
    """Keep every command pending within the block."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_tools_behave_as_in_a_drawing_program(server, open_tab, tmp_path):
    write_empty_image(tmp_path / "in", "a")
    tab = open_tab(server.start(*WITHOUT_TORCH))
    tab.wait_for_text("#sam-state", "sam_weights=DIRECTORY")

    def assert_areas(*expected_areas, kind=ShapeKind.GRIT):
        tab.wait_until_saved()
        areas = sorted(shape.geometry.area for shape in read_shapes(server, kind=kind))
        assert areas == pytest.approx(expected_areas, rel=0.06)

    tab.use_tool("d", *get_corners(40, 40, 40))
    tab.use_tool("k", (50, 30), (50, 90))
    assert_areas(400, 1200)
    tab.use_tool("m", (45, 60), (70, 60))
    assert_areas(1600)
    tab.press("Ctrl+z")
    assert_areas(400, 1200)
    tab.press("Ctrl+Shift+z")
    assert_areas(1600)

    tab.press("d")
    tab.drag(*get_corners(120, 40, 40), is_released=False)
    tab.press(Keys.ESCAPE)
    tab.release_mouse()
    assert_areas(1600)
    tab.drag((150, 170), (190, 170), (190, 205), (150, 205), (150, 180))  # leaves the canvas, and returns
    assert_areas(40 * 22, 1600)

    tab.use_tool("v", (60, 60))
    tab.drag((80, 80), (90, 90), (100, 100))
    assert_areas(40 * 22, 2400)
    tab.press("2")
    tab.wait_until_saved()
    assert sorted(shape.class_name for shape in read_shapes(server)) == ["flat", "unclassified"]
    tab.use_tool("e", (170, 180), (170, 150))
    brush_diameter = 2 * tab.evaluate("editor.brushRadius")
    assert_areas(40 * 22 + 22 * brush_diameter, 2400)
    tab.press("y")
    tab.use_tool("d", *get_corners(50, 50, 20))
    assert_areas(400, kind=ShapeKind.FLAT)
    tab.press("y")

    tab.wait_for_proposals()
    tab.use_tool("c", (10, 10), (130, 130))
    tab.wait_until_saved()
    tab.use_tool("x", (115, 30))
    assert_areas(120**2, kind=ShapeKind.CHECKED)
    tab.drag((130, 30))
    assert_areas(kind=ShapeKind.CHECKED)

    tab.use_tool("l", (40, 150), (240, 150))
    tab.find("#scale-dialog select").send_keys("mm")
    tab.find("#scale-dialog input").send_keys("0,5", Keys.ENTER)
    tab.wait_for_text("#pixel-size", "µm per pixel")
    assert float(read_csv_rows(tmp_path / "project/images.csv")[0]["pixel_size_um"]) == pytest.approx(2.5, rel=0.01)
    tab.press("Ctrl+z")
    tab.wait_for_text("#pixel-size", "Unknown")
    assert len(read_shapes(server)) == 2

    (tmp_path / "project/labels/a.geojson").write_text(shapely.to_geojson(shapely.box(0, 0, 5, 5)))
    tab.wait_for("editor.scene.labelCount === 1")
    requested_urls = tab.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert all(url.startswith(server.login_url.partition("?")[0]) for url in requested_urls)


@pytest.mark.skipif(os.name == "nt", reason="It needs SIGSTOP.")
def test_actions_apply_only_to_what_is_on_screen(server, open_tab, tmp_path):
    write_disc_sample(tmp_path / "in", "a", 0, shape=IMAGE_SHAPE)
    for name in (IMAGE_NAME, "damaged"):
        write_empty_image(tmp_path / "in", name)
    tab = open_tab(server.start(*WITHOUT_TORCH))
    (tmp_path / "in" / f"{IMAGE_NAME}.tif").unlink()
    (tmp_path / "project/labels/damaged.geojson").write_text("{")
    for name, message in ((IMAGE_NAME, f"{IMAGE_NAME}.tif does not exist"), ("damaged", "JSON is invalid")):
        tab.click_button(name)
        tab.wait_for_text("#image-error", message)
        assert not tab.evaluate("editor.isEditable")

    tab.click_button("a")
    tab.wait_for_proposals()
    with suspend_server(server):
        tab.evaluate("void (editor.state.proposalProgress.hasNewerModel = true, editor.useLatestModel())")
        tab.use_tool("c", (10, 10), (130, 130))
        assert "have not arrived" in tab.get_text(".notification")
        tab.use_tool("d", *get_corners(200, 100, 30))
        assert "Saving" in tab.get_text("#save-state")
        tab.use_tool("d", *get_corners(240, 100, 30))
        tab.use_tool("x", (245, 102), (246, 128), (250, 101))
    tab.wait_until_saved()
    assert not read_shapes(server, kind=ShapeKind.CHECKED)
    assert [round(shape.geometry.centroid.x) for shape in read_shapes(server)] == [215]


def test_random_edits_in_two_tabs_survive_reloads_and_kills(server, open_tab, tmp_path):
    """The model is a grid of cells, each empty or holding (serial number, class), and two stacks for each tab."""
    write_empty_image(tmp_path / "in", "a")
    login_url = server.start(*WITHOUT_TORCH)
    tabs = [open_tab(login_url), open_tab(login_url)]
    cells = {(x, y): None for x in (70, 110, 150, 190) for y in (50, 90)}
    stacks = {tab: {"undo": [], "redo": []} for tab in tabs}
    rng = random.Random(3)
    operations = ["draw"] * 12 + ["delete", "classify", "undo", "undo", "redo"] * 4 + ["pan", "reload"] * 3
    rng.shuffle(operations)
    for index in (9, 26):
        operations[index : index + 4] = ["kill", *operations[index : index + 4], "restart"]

    for serial_number, operation in enumerate(operations):
        tab = rng.choice(tabs)
        candidates = [cell for cell, value in cells.items() if (value is None) == (operation == "draw")]
        if operation == "kill":
            server.kill()
        elif operation == "restart":
            tab.open(server.start(*WITHOUT_TORCH))  # the other tab reconnects by itself
            for other_tab in tabs:
                other_tab.wait_for("editor.connection.isOpen && editor.isEditable")
        elif operation == "pan":
            tab.drag((140, 90), (140 + rng.randint(-8, 8), 90 + rng.randint(-8, 8)), button=MouseButton.RIGHT)
        elif operation == "reload" and server.process:
            tab.reload()
        elif operation in ("undo", "redo") and stacks[tab][operation]:
            cell, before, after = stacks[tab][operation][-1]
            if cells[cell] != after and not server.process:
                continue
            tab.press("Ctrl+z" if operation == "undo" else "Ctrl+y")
            stacks[tab][operation].pop()
            if cells[cell] == after:
                cells[cell] = before
                stacks[tab]["redo" if operation == "undo" else "undo"].append((cell, after, before))
            else:
                tab.wait_until_saved()
        elif candidates and (operation == "draw" or (operation in ("delete", "classify") and server.process)):
            cell = rng.choice(candidates)
            center = (cell[0] + 15, cell[1] + 15)
            before = cells[cell]
            if operation == "draw":
                tab.use_tool("d", *get_corners(*cell, 30))
                cells[cell] = (serial_number, "unclassified")
            else:
                for other_tab in tabs:
                    other_tab.wait_until_saved()
                tab.wait_for(f"editor.scene.findAt({list(center)}, ['grit'])?.id === '{find_shape_id(server, center)}'")
                if operation == "delete":
                    tab.use_tool("x", center)
                    cells[cell] = None
                else:
                    key, class_name = ("2", "flat") if before[1] == "whole" else ("1", "whole")
                    tab.move_to(center)
                    tab.press(key)
                    cells[cell] = (before[0], class_name)
            stacks[tab] = {"undo": [*stacks[tab]["undo"], (cell, before, cells[cell])], "redo": []}

    for tab in tabs:
        tab.wait_until_saved()
    server.kill()
    saved_cells = [
        (tuple(round(coordinate, -1) for coordinate in shape.geometry.bounds[:2]), shape.class_name)
        for shape in read_shapes(server)
    ]
    assert sorted(saved_cells) == [(cell, value[1]) for cell, value in cells.items() if value]


def find_shape_id(server, point):
    (shape,) = [shape for shape in read_shapes(server) if shape.geometry.contains(shapely.Point(point))]
    return shape.id


@pytest.mark.parametrize("driver", ["chromium"], indirect=True)
def test_clicks_give_outlines_in_order_with_a_preview_and_refinement(server, open_tab, tmp_path):
    true_labels = write_disc_sample(tmp_path / "in", "a", 1, shape=IMAGE_SHAPE).labels
    centers = [(x + 0.5, y + 0.5) for y, x in center_of_mass(true_labels > 0, true_labels, range(20, 25))]
    tab = open_tab(server.start("train=false"))
    for center in centers[:3]:  # before Segment Anything has loaded
        tab.drag(center)
    tab.press("Ctrl+z", "-")
    tab.wait_until_saved()
    assert [find_shape_id(server, center) for center in centers[:2]] == [shape.id for shape in read_shapes(server)]

    tab.wait_for_text("#sam-state", "Ready for clicks")
    tab.drag(centers[0])
    x, y = centers[3]
    tab.drag((x - 10, y - 10), (x + 10, y + 10))
    tab.wait_until_saved()
    tab.move_to(centers[4])
    tab.wait_for("editor.prompter.hasPreview")
    tab.drag(centers[4])
    tab.wait_until_saved()
    saved_labels = dgwseg.read_labels(tmp_path / "project/labels/a.geojson", IMAGE_SHAPE)
    assert score_image(true_labels, saved_labels).matching.counts.intersection == saved_labels.max() == 4

    refined_id = find_shape_id(server, centers[4])
    x, y = centers[4]
    tab.drag((x + 12, y), modifier="Alt")
    tab.wait_until_saved()
    journal = (tmp_path / "project/.commands.jsonl").read_text()
    commands = [record["command"] for line in journal.split("\n") if line and "command" in (record := json.loads(line))]
    assert (commands[-1]["type"], len(commands[-1]["negativePoints"])) == ("refine", 1)
    assert find_shape_id(server, centers[4]) == refined_id


@pytest.mark.parametrize("driver", ["chromium"], indirect=True)
def test_window_leads_from_unlabeled_images_to_an_audited_certificate(server, open_tab, tmp_path):
    true_labels = {
        name: write_disc_sample(tmp_path / "in", name, seed, shape=IMAGE_SHAPE).labels for seed, name in enumerate("ab")
    }
    tab = open_tab(server.start(*WITHOUT_TORCH, "data.pixel_size_um=8"))
    tab.press("t")
    tab.find("[name=surface]").send_keys("A polished")
    tab.find("[name=operator]").send_keys("<i>QC 7")
    tab.find("[name=concentration]").send_keys("72,5", Keys.ENTER)
    review_audit(tab, true_labels, max_frame_count=8)
    tab.wait_for_text("#report-state", "up to date")

    (wheel,) = json.loads((tmp_path / "project/report/summary.json").read_text())["wheels"]
    true_density = sum(labels.max() for labels in true_labels.values()) / (2 * 192 * 288 * 0.008**2)
    assert wheel["grits_per_mm2"] == pytest.approx(true_density, rel=0.15)
    assert wheel["audit"]
    certificate_url = tab.find("#report-links a").get_attribute("href")
    tab.reload()
    tab.press("w")
    assert tab.find("[name=concentration]").get_attribute("value") == "72,5"
    tab.find("[name=grade]").send_keys("D126")
    assert "out of date" in tab.get_text("#report-state")
    assert not tab.find("#report-links").is_displayed()
    tab.driver.get(certificate_url)
    assert "<i>QC 7" in tab.get_text("body")
