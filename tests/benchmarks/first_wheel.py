"""Go from unlabelled images to an audited certificate in the window alone, and count the actions and the time.

    PYTHONPATH=tests python tests/benchmarks/first_wheel.py OUT [--seed 0] [--count 5]

The wheel is simulated, and a script corrects the audit's frames by its true masks. An action is a key, a click, a
stroke, or one field of the form. A person's time is taken as 2 s for each, and 4 s more to look at each frame.
"""

import argparse
import json
import time
from itertools import count
from pathlib import Path

import psutil
from selenium.webdriver import Keys
from support import run_cli
from window_driver import Tab, WindowServer, review_audit, start_browser

import dgwseg

SECONDS_PER_ACTION = 2
SECONDS_PER_FRAME = 4
FORM = {"surface": "A polished", "grade": "D126", "concentration": "100", "operator": "QC 1", "order": "A-1001"}


def certify_wheel(tab, mask_directory, before_audit_action=lambda: None):
    """Follow the tutorial from the open window to the links to the certificate. Return the actions and the frames."""
    action_counter = count()

    def count_action():
        next(action_counter)
        before_audit_action()

    true_labels = {path.stem: dgwseg.read_labels(path) for path in mask_directory.glob("*.tif")}
    next(action_counter)
    tab.press("t")
    for name, text in FORM.items():
        next(action_counter)
        tab.find(f"[name={name}]").send_keys(text)
    next(action_counter)
    tab.press(Keys.ENTER)
    frame_count = review_audit(tab, true_labels, before_action=count_action)
    tab.wait_for_text("#report-state", "up to date")
    return next(action_counter) + 1, frame_count  # the last action opens the certificate


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=lambda text: Path(text).absolute())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=5)
    arguments = parser.parse_args()
    directory = arguments.out
    directory.mkdir(parents=True)
    settings = ["types=II", "surface=section", "size=512", "pixel_size_um=4", f"count={arguments.count}"]
    run_cli("synth", *settings, f"seed={arguments.seed}", "out=wheel", cwd=directory)
    (directory / "wheel/images").rename(directory / "in")
    (truth,) = dgwseg.measure(directory / "wheel/masks", surface="section").summary["wheels"]

    server = WindowServer(directory)
    with start_browser("chromium") as driver:
        try:
            start_time = time.monotonic()
            tab = Tab(driver, server.start())
            tab.wait_for_proposals()
            action_count, frame_count = certify_wheel(tab, directory / "wheel/masks")
            seconds = time.monotonic() - start_time
            cpu_seconds = sum(psutil.Process(server.process.pid).cpu_times()[:2])
        finally:
            server.kill()
    user_seconds = SECONDS_PER_ACTION * action_count + SECONDS_PER_FRAME * frame_count
    print(f"{truth['grit_count']} grits, {frame_count} frames, {action_count} actions, or {user_seconds} s of a person")
    print(f"The script took {seconds:.0f} s, and the server {cpu_seconds:.0f} s of CPU time")
    (wheel,) = json.loads((directory / "project/report/summary.json").read_bytes())["wheels"]
    for key in ("grits_per_mm2", "concentration", "d50_um"):
        print(f"{key}: {wheel[key]:.1f} {wheel[f'{key}_ci']}, and {truth[key]:.1f} in the true masks")
    print({key: value for key, value in wheel.items() if "verdict" in key})


if __name__ == "__main__":
    main()
