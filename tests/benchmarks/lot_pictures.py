"""Measure a simulated lot, audit one of its wheels, and regenerate lot.jpg and certificate.jpg in docs/pictures.

    PYTHONPATH=tests python tests/benchmarks/lot_pictures.py OUT

The simulator's true masks stand in for the reviewer of the audit.
"""

import sys
from pathlib import Path

from servers import launch_browser
from tutorials import ROOT

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.imaging.tiff import write_image

CONCENTRATION_BY_WHEEL = {"W1": 100, "W2": 100, "W3": 70, "W4": 100, "W5": 100}
"""The true values. Every wheel is specified as D126 at C100."""
WHEELS_PER_BATCH = 3
FRAME_COUNT = 32


def write_lot(directory):
    rows = ["wheel,batch"]
    for index, (wheel, concentration) in enumerate(CONCENTRATION_BY_WHEEL.items()):
        settings = dgwseg.SynthSettings(
            count=4, size=512, types=["II"], surface="section", pixel_size_um=5, concentration=concentration, seed=index
        )
        for number, sample in enumerate(dgwseg.simulate_samples(settings), start=1):
            name = f"{wheel}/{wheel}-{number}.tif"
            write_image(directory / "images" / name, sample.pixels, simulated=True)
            write_labels(directory / "masks" / name, sample.labels, simulated=True)
        rows.append(f"{wheel},2027-{1 + index // WHEELS_PER_BATCH:02}")
    (directory / "lot.csv").write_text("\n".join(rows))


def main(output_directory):
    directory = Path(output_directory).absolute()
    write_lot(directory)
    settings = {"pixel_size_um": 5, "surface": "section", "spec": {"grade": "D126", "concentration": 100}}
    masks = directory / "masks"
    dgwseg.measure(masks, table=directory / "lot.csv", out=directory / "lot", **settings)
    images = directory / "images/W1"
    audit = directory / "audit"
    dgwseg.audit(images, audit, masks=masks / "W1", frame_count=FRAME_COUNT, reviewer="the simulator", **settings)
    certificate = {"order": "4711", "batch": "2027-01"}
    dgwseg.measure(images=images, audit=audit, certificate=certificate, out=directory / "certificate", **settings)
    with launch_browser() as browser:
        for name, page_name, width, height in (
            ("lot", "report", 1100, 1272),
            ("certificate", "certificate", 760, 1080),
        ):
            page = browser.new_page(viewport={"width": width, "height": height})
            page.goto((directory / f"{name}/{page_name}.html").as_uri())
            page.screenshot(path=ROOT / f"docs/pictures/{name}.jpg", quality=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
