"""Measure the labelling window in a real browser, on a simulated image of 100 megapixels with 20,000 outlines.

    PYTHONPATH=tests python tests/benchmarks/window_speed.py OUT [chromium|firefox]

Times are taken in the page, from the event to the end of the frame that shows its result.
"""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import shapely
from window_driver import Tab, WindowServer, start_browser

import dgwseg
from dgwseg.imaging.tiff import write_image
from dgwseg.labeling_app.document import AnnotationDocument
from dgwseg.labeling_app.geometry import polygonize_labels
from dgwseg.labeling_app.shapes import AnnotationShape, Patch

TILE_SIZE = 1000
REPETITION_COUNT = 10
OUTLINE_COUNT = 20_000
SAMPLE_COUNT = 8
PROPOSAL_TIMEOUT_SECONDS = 1800

PAN_SCRIPT = """(async () => {
    const viewport = editor.viewer.map.getViewport();
    const nextFrame = () => new Promise((resolve) => requestAnimationFrame(() => resolve(performance.now())));
    const dispatch = (type, step) => viewport.dispatchEvent(new PointerEvent(type, {
        bubbles: true, pointerId: 1, pointerType: "mouse", isPrimary: true, button: type === "pointermove" ? -1 : 2,
        clientX: 600 + 250 * Math.sin(step / 25), clientY: 400 + 120 * Math.sin(step / 15),
    }));
    let messageCount = 0;
    const send = editor.connection.send;
    editor.connection.send = (message) => (messageCount++, send.call(editor.connection, message));
    performance.clearResourceTimings();
    const times = [await nextFrame()];
    dispatch("pointerdown", 0);
    for (let step = 1; step <= 160; step++) {
        if (step <= 150) dispatch(step < 150 ? "pointermove" : "pointerup", step);
        times.push(await nextFrame());
    }
    editor.connection.send = send;
    const urls = performance.getEntriesByType("resource").map((entry) => entry.name);
    return [times, messageCount + urls.filter((url) => !url.includes("/tiles/")).length];
})()"""

LATENCY_SCRIPT = """void (window.latencies = new Promise((resolve) => {
    const initialCount = editor.scene.labelCount;
    const afterFrame = () =>
        new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
    const waitFor = (condition) =>
        new Promise((done) => editor.addEventListener("change", () => condition() && done()));
    window.addEventListener("pointerup", ({ timeStamp }) => {
        const shown = waitFor(() => editor.queue.pending.size).then(afterFrame);
        const outlined = waitFor(() => editor.scene.labelCount > initialCount).then(afterFrame);
        const saved = shown.then(() => editor.queue.pending.size && waitFor(() => !editor.queue.pending.size));
        Promise.all([shown, outlined, saved.then(afterFrame)])
            .then((times) => resolve(times.map((time) => time - timeStamp)));
    }, { capture: true, once: true });
}))"""


def write_inputs(directory):
    """Write a small image and a large one. Return the large one's grits to label, and others near its centre."""
    settings = dgwseg.SynthSettings(count=1, seed=1, types="II", surface="section", size=TILE_SIZE, pixel_size_um=3)
    (sample,) = dgwseg.simulate_samples(settings)
    write_image(directory / "in/a.tif", np.tile(sample.pixels, (2, 2, 1))[:1536])
    write_image(directory / "in/b.tif", np.tile(sample.pixels, (REPETITION_COUNT, REPETITION_COUNT, 1)))
    outlines = np.array(polygonize_labels(sample.labels))
    offsets = product(range(0, TILE_SIZE * REPETITION_COUNT, TILE_SIZE), repeat=2)
    grits = np.concatenate(
        [shapely.transform(outlines, lambda points, offset=offset: points + offset) for offset in offsets]
    )
    is_labeled = np.random.default_rng(0).permutation(len(grits)) < OUTLINE_COUNT
    assert is_labeled.sum() == OUTLINE_COUNT
    unlabeled_grits = [grit for grit in grits[~is_labeled] if grit.area > 500]
    unlabeled_grits.sort(key=shapely.Point(5500, 5500).distance)
    return grits[is_labeled], unlabeled_grits


def measure_first_proposals(tab, open_image):
    start_time = time.monotonic()
    open_image()
    tab.wait_for("editor.scene.proposalCount")
    return time.monotonic() - start_time


def sum_cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


def measure_panning(tab, server, title):
    time.sleep(2)
    process = psutil.Process(server.process.pid)
    browser_processes = psutil.Process(tab.driver.service.process.pid).children(recursive=True)
    browser_seconds = sum_cpu_seconds(browser_processes)
    cpu_seconds = sum_cpu_seconds([process])
    times, request_count = tab.evaluate(PAN_SCRIPT)
    cpu_seconds = sum_cpu_seconds([process]) - cpu_seconds
    browser_seconds = sum_cpu_seconds(browser_processes) - browser_seconds
    durations = np.diff(times)
    median, percentile = np.percentile(durations[:149], [50, 95])
    print(
        f"Panning {title}: {median:.0f} ms a frame, 95% within {percentile:.0f} ms, redraw after release "
        f"{durations[149:].max():.0f} ms. "
        f"Browser: {1000 * browser_seconds / len(durations):.0f} ms of CPU time a frame. "
        f"Server: {1000 * cpu_seconds:.0f} ms, {request_count} requests besides tiles",
        flush=True,
    )


def measure_edits(tab, title, strokes):
    latencies = []
    for points in strokes:
        tab.evaluate(LATENCY_SCRIPT)
        tab.drag(*points)
        latencies.append(tab.evaluate("window.latencies"))
        time.sleep(0.3)
    for name, values in zip(("shown as pending", "outlined", "saved"), np.transpose(latencies), strict=True):
        print(f"{title}, {name}: median {np.median(values):.0f} ms, at most {values.max():.0f} ms", flush=True)


def main():
    directory = Path(sys.argv[1]).absolute()
    labeled_grits, unlabeled_grits = write_inputs(directory)
    server = WindowServer(directory)
    with start_browser(sys.argv[2] if len(sys.argv) > 2 else "chromium") as driver:
        try:
            start_time = time.monotonic()
            login_url = server.start("train=false")
            page_time = time.monotonic()
            tab = Tab(driver, login_url)
            tab.wait_for("editor.scene.proposalCount")
            now = time.monotonic()
            print(f"First proposals at 3 MP: {now - page_time:.1f} s after the page opens", flush=True)
            print(f"The command took {page_time - start_time:.1f} s to start")
            tab.press("p")
            tab.wait_for("editor.state.sam?.state === 'idle'")
            print(
                f"First proposals at 100 MP: {measure_first_proposals(tab, lambda: tab.press('.')):.1f} s", flush=True
            )
            tab.wait_for_proposals(PROPOSAL_TIMEOUT_SECONDS)
            document = AnnotationDocument(directory / "project/labels/b.geojson")
            document.apply_patch(Patch(list(document.shapes), list(map(AnnotationShape, labeled_grits))))
            tab.wait_for(f"editor.scene.labelCount === {OUTLINE_COUNT}")
            print(f"{OUTLINE_COUNT} labels and {tab.evaluate('editor.scene.proposalCount')} proposals")

            measure_panning(tab, server, "the whole image")
            tab.press("d")
            for title, half_width in (("at 1:4", 1300), ("at 1:1", 320)):
                tab.evaluate("editor.viewer.fitBounds(args[0])", [5500 - half_width] * 2 + [5500 + half_width] * 2)
                measure_panning(tab, server, title)
            tab.evaluate("editor.viewer.fitBounds([5130, 5130, 5870, 5870])")
            measure_edits(
                tab, "A drawn outline", [grit.convex_hull.exterior.coords[:] for grit in unlabeled_grits[:SAMPLE_COUNT]]
            )
            tab.press("g")
            tab.wait_for_text("#sam-state", "Ready for clicks")
            click_targets = unlabeled_grits[SAMPLE_COUNT : 2 * SAMPLE_COUNT]
            measure_edits(tab, "A click", [grit.centroid.coords[:] for grit in click_targets])
        finally:
            driver.save_screenshot(directory / "window.png")
            server.kill()


if __name__ == "__main__":
    main()
