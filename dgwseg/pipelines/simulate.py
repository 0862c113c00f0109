"""The simulate job: write a simulated dataset with its ground truth."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dgwseg.annotations.export import write_labels
from dgwseg.config.synth import SynthSettings, WearSimulationConfig
from dgwseg.exceptions import validate_setting
from dgwseg.imaging.tiff import write_image
from dgwseg.storage.files import write_json
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.synth.wear import simulate_wear
from dgwseg.synth.wheels import Simulation, compute_wheel_ground_truth, iter_simulations
from dgwseg.topography.height_map import write_height_map

OUTPUTS = ("images", "masks", "heights", "truth.json")


def write_simulation(settings: SynthSettings, output_directory: Path, wear: WearSimulationConfig) -> dict[str, Any]:
    """Publish images/, masks/, heights/ and truth.json together, and return the content of truth.json."""
    job_settings = {field.name: getattr(settings, field.name) for field in fields(SynthSettings)}
    if wear.stages > 1:
        validate_setting(settings.geometry == "flat", "geometry", settings.geometry, "flat, with wear.stages above 1")
        job_settings["wear"] = vars(wear)
        simulations = simulate_wear(settings, wear)
    else:
        simulations = iter_simulations(settings)
    with (
        OutputDirectory.open(output_directory, "dgwseg-synth", job_settings, OUTPUTS, is_input=True) as output,
        output.publish() as staging_directory,
    ):
        output.require_replaceable()
        image_ground_truths = []
        image_count = settings.count * wear.stages
        for simulation in tqdm(simulations, "Simulating", image_count, unit="image", disable=None):
            _write_files(staging_directory, simulation)
            image_ground_truths.append(simulation.ground_truth)
        ground_truth = {
            "simulated": True,
            **compute_wheel_ground_truth(settings),
            "settings": job_settings,
            "images": image_ground_truths,
        }
        write_json(staging_directory / "truth.json", ground_truth)
    return ground_truth


def _write_files(directory: Path, simulation: Simulation) -> None:
    sample = simulation.sample
    file_name = f"{sample.name}.tif"
    pixel_size_um = sample.metadata.pixel_size_um
    write_image(directory / "images" / file_name, sample.pixels, pixel_size_um, simulated=True)
    write_labels(
        directory / "masks" / file_name, sample.labels, pixel_size_um, simulated=True, class_map=sample.class_map
    )
    if simulation.height_map:
        write_height_map(directory / "heights" / file_name, simulation.height_map)
