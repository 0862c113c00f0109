"""dgwseg-audit in a real browser."""

import signal

import pytest
from playwright.sync_api import expect
from support import read_csv_rows, start_cli, wait_for_exit, write_disc_sample

from dgwseg.auditing.store import read_reviews

TIMEOUT_MILLISECONDS = 240_000


@pytest.fixture
def server(trained_run, tmp_path):
    """The process and its URL. Segment Anything has no weights, as on a computer that is offline."""
    for seed, name in enumerate(["a", "b & {{c}}"]):
        write_disc_sample(tmp_path / "in", name, seed, shape=(240, 240))
    settings = ["input=in", f"model={trained_run}", "out=audit", "open=false", "frame_count=8", "sam_weights=none"]
    with start_cli("audit", *settings, "pixel_size_um=8", "surface=section", cwd=tmp_path) as process:
        yield process, next(line.strip() for line in process.stdout if line.startswith("http"))
        process.kill()


def get_state(page):
    return page.evaluate("fetch('state').then(response => response.json())")


def press_key(page, key):
    page.keyboard.press(key)
    expect(page.locator("#viewer")).not_to_have_attribute("aria-busy", "true")


def draw_stroke(page, points):
    positions = [page.evaluate("point => auditView.viewer.getClientPosition(point)", point) for point in points]
    page.mouse.move(*positions[0])
    page.mouse.down()
    for position in positions[1:]:
        page.mouse.move(*position)
    page.mouse.up()
    expect(page.locator("#viewer")).not_to_have_attribute("aria-busy", "true")


def test_reviewer_corrects_frames_and_sees_intervals(browser, server, tmp_path):
    process, url = server
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    page = browser.new_page(viewport={"width": 1300, "height": 800})
    page.set_default_timeout(TIMEOUT_MILLISECONDS)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(url)
    expect(page.locator("#title")).to_have_text("Frame 1 of 8")
    page.locator("#reviewer").fill("Reviewer 7")
    press_key(page, "Enter")

    outline_count = len(get_state(page)["frame"]["outlines"])
    press_key(page, "n")
    press_key(page, "Space")
    assert len(get_state(page)["frame"]["outlines"]) == outline_count - 1
    press_key(page, "z")
    assert len(get_state(page)["frame"]["outlines"]) == outline_count

    # Emptying a frame corrects a planted false outline, and a loop over all of it corrects an omission.
    for frame_index in range(8):
        left, top, right, bottom = get_state(page)["frame"]["bounds"]
        press_key(page, "c")
        draw_stroke(page, [[left, top], [right, top], [right, bottom], [left, bottom], [left, top + 1]])
        assert len(get_state(page)["frame"]["outlines"]) == 1
        press_key(page, "Enter")
        expect(page.locator("#title")).to_contain_text(f"Frame {frame_index + 2}")
    expect(page.locator("#planted")).to_have_text("Planted errors caught: 2 of 2")
    expect(page.get_by_role("img", name="Concentration")).to_be_visible()
    expect(page.locator("#advice")).to_contain_text("The planned frames are done")

    while not get_state(page)["frame"]["missedError"]:
        press_key(page, "Enter")
    expect(page.locator("#instruction")).to_contain_text("You missed a planted error")
    stale_action = {"type": "accept", "token": "of another frame"}
    assert page.request.post(f"{page.url}action", data=stale_action).status == 400
    press_key(page, "f")
    assert not errors
    page.close()
    reviews = read_reviews(tmp_path / "audit")
    assert {review.reviewer for review in reviews} == {"Reviewer 7"}
    assert [row["reviewed"] for row in read_csv_rows(tmp_path / "audit" / "frames.csv")] == ["True"] * len(reviews)
    process.send_signal(signal.SIGINT)
    assert "2 of 3 planted errors caught" in wait_for_exit(process)
