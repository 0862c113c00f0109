"""Run the tutorials as they are written, and regenerate the images in docs/pictures. Linux and macOS.

    PYTHONPATH=tests python tests/benchmarks/pictures.py OUT [PART ...]

In the labelling window, a script follows the tutorial's steps, guided by the simulated wheels' true masks.
"""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from first_wheel import certify_wheel
from PIL import Image, ImageDraw
from playwright.sync_api import expect, sync_playwright
from servers import is_listening
from support import find_free_port, get_script_path, run_cli, start_cli, wait_until
from tutorials import ROOT, read_commands
from window_driver import Tab, start_browser

import dgwseg

IMAGE_DIRECTORY = ROOT / "docs/pictures"


def save_image(name, image):
    """Save a PIL image, or the bytes of an image file, as docs/pictures/<name>.jpg."""
    if isinstance(image, bytes):
        image = Image.open(io.BytesIO(image))
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    image.convert("RGB").save(IMAGE_DIRECTORY / f"{name}.jpg", quality=80)


def save_screenshot(page, name, html_path, top, height, width=1100):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(html_path.as_uri())
    save_image(name, page.screenshot(full_page=True, clip={"x": 0, "y": top, "width": width, "height": height}))


def save_montage(name, images_by_title):
    montage = Image.new("RGB", (264 * len(images_by_title) - 8, 284), "white")
    for index, (title, pixels) in enumerate(images_by_title.items()):
        montage.paste(Image.fromarray(pixels).resize((256, 256)), (264 * index, 0))
        ImageDraw.Draw(montage).text((264 * index, 260), title, "black", font_size=16)
    save_image(name, montage)


def simulate_image(**settings):
    return dgwseg.simulate_samples(dgwseg.SynthSettings(count=1, seed=3, **settings))[0].pixels


def set_median_brightness(pixels, level):
    return cv2.convertScaleAbs(pixels, alpha=level / np.median(pixels))


def generate_montages(page, directory):
    save_montage("simulated", {f"Type {name}": simulate_image(types=name) for name in ("I", "II", "III")})
    sections = {size: simulate_image(types="II", surface="section", pixel_size_um=size) for size in (14, 0.9, 4)}
    examples = {
        "Too far": sections[14],
        "Too close": sections[0.9],
        "Too bright": set_median_brightness(sections[4], 235),
        "Right": set_median_brightness(sections[4], 115),
    }
    save_montage("photographs", examples)


def label_in_browser(directory, arguments):
    """Check one region for the picture, and then audit and measure the wheel."""
    server = start_cli("label", *arguments, "open=false", "train=false", cwd=directory)
    try:
        with start_browser("chromium") as driver:

            def save_window(name):
                time.sleep(1)
                save_image(name, driver.get_screenshot_as_png())

            tab = Tab(driver, next(line.strip() for line in server.stdout if line.startswith("http")))
            tab.wait_for_proposals()
            tab.press("+")
            tab.use_tool("c", (110, 110), (290, 270))
            tab.press("g")
            tab.wait_for_text("#sam-state", "Ready for clicks")
            save_window("window")
            tab.press("Ctrl+z")
            audit_pictures = []

            def save_late_frame():
                if not audit_pictures and re.match(r"Frame 1\d", tab.get_text("#title")):
                    audit_pictures.append(save_window("window-audit"))

            certify_wheel(tab, directory / "practice/masks", save_late_frame)
            save_window("window-measure")
    finally:
        server.send_signal(signal.SIGINT)
        print(server.communicate()[0])


def run_tutorial(page, directory, file_name):
    for command, *arguments in read_commands(ROOT / "docs" / file_name):
        if command == "label":
            label_in_browser(directory, arguments)
        else:
            print(run_cli(command, *arguments, cwd=directory), flush=True)


def capture_first_wheel(page, directory):
    run_tutorial(page, directory, "first-wheel.md")
    save_screenshot(page, "report", directory / "project/report/report.html", top=0, height=900)


def capture_wear(page, directory):
    run_tutorial(page, directory, "wear.md")
    save_screenshot(page, "wear", directory / "wear/report.html", top=0, height=1130)


def capture_heights(page, directory):
    run_tutorial(page, directory, "heights.md")
    report_path = directory / "project/report/report.html"
    page.set_viewport_size({"width": 1100, "height": 800})
    page.goto(report_path.as_uri())
    top = page.get_by_role("heading", name="Protrusion, cutting edges and chip space").bounding_box()["y"]
    save_screenshot(page, "heights", report_path, top=top - 10, height=1062)


def capture_mlflow(page, url):
    """Save the table of runs with the sweep unfolded, above the sweep's own page."""
    page.set_viewport_size({"width": 1400, "height": 620})
    page.goto(f"{url}/#/experiments/1/runs?workflowType=machine_learning")
    sweep_link = page.get_by_role("link", name="sweep sweep")
    expect(sweep_link).to_be_visible()
    if (close_button := page.get_by_role("button", name="Close")).count():  # the assistant's panel
        close_button.first.click()
    page.get_by_role("gridcell").filter(has=sweep_link).get_by_role("button").first.click()
    expect(page.get_by_text("sweep: trial").first).to_be_visible()
    page.get_by_role("button", name="Columns").click()
    for column in ("Source", "Models", "score", "val_iou"):
        page.get_by_placeholder("Search columns").fill(column)
        page.locator("[class*=tree-node-content]").get_by_text(column, exact=True).first.click()
    page.get_by_role("heading", name="Runs").click()
    expect(page.get_by_placeholder("Search columns")).to_be_hidden()
    screenshots = [page.screenshot()]
    page.goto(f"{url}/{sweep_link.get_attribute('href')}?workflowType=machine_learning")
    expect(page.get_by_text("The model of this run")).to_be_visible()
    screenshots.append(page.screenshot())
    save_image("mlflow", Image.fromarray(np.vstack([Image.open(io.BytesIO(image)) for image in screenshots])))


def capture_research(page, directory):
    run_tutorial(page, directory, "research.md")
    save_screenshot(page, "training", directory / "default/report.html", top=0, height=750)
    save_screenshot(page, "sweep", directory / "sweep/report.html", top=0, height=915)
    port = find_free_port()
    env = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    server = subprocess.Popen(
        [get_script_path("mlflow"), "ui", "--workers=1", f"--port={port}"], cwd=directory, env=env
    )
    try:
        wait_until(lambda: is_listening(port), server)
        capture_mlflow(page, f"http://127.0.0.1:{port}")
    finally:
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            process.kill()


PARTS = {
    "stills": generate_montages,
    "first_wheel": capture_first_wheel,
    "wear": capture_wear,
    "heights": capture_heights,
    "research": capture_research,
}


def main(output_directory, *part_names):
    expect.set_options(timeout=300_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for name in part_names or PARTS:
            directory = Path(output_directory, name).absolute()
            directory.mkdir(parents=True)
            PARTS[name](browser.new_page(), directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
