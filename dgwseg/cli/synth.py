"""dgwseg-synth"""

from pathlib import Path

import dgwseg
from dgwseg.cli.app import run_app
from dgwseg.cli.messages import format_command
from dgwseg.config.jobs import SimulateConfig


def run_command(config: SimulateConfig) -> None:
    dgwseg.run_job(config)
    output_directory = Path(config.out)
    images = output_directory / "images"
    masks = output_directory / "masks"
    inputs = {"masks": masks, "input": images}
    if config.heights:
        inputs["heights"] = output_directory / "heights"
    if config.wear.stages > 1:
        print(
            f"Wrote {config.count} simulated spots at {config.wear.stages} stages to {output_directory}, "
            "with truth.json."
        )
        print("Next:", format_command("dgwseg-wear", inputs))
    else:
        print(
            f"Wrote {config.count} simulated images to {output_directory}, with their masks and truth.json. "
            "To train on them:"
        )
        print(" ", format_command("dgwseg-train", {"data.images": images, "data.masks": masks}))
        if config.heights or config.classes:
            print("To measure them:")
            print(" ", format_command("dgwseg-measure", inputs))


def main() -> None:
    run_app("synth", SimulateConfig, run_command, text_keys=["types"])
