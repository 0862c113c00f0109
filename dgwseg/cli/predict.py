"""dgwseg-predict"""

from pathlib import Path

import dgwseg
from dgwseg.cli.app import run_app
from dgwseg.cli.messages import format_command
from dgwseg.config.jobs import PredictConfig
from dgwseg.text import format_list


def run_command(config: PredictConfig) -> None:
    result = dgwseg.run_job(config)
    output_directory = Path(config.out)
    skipped = f", and skipped {result.skipped} already done" if result.skipped else ""
    print(f"Segmented {result.segmented} of {result.images} images{skipped}. Masks: {output_directory / 'masks'}")
    if scales := [row["scale"] for row in result.rows if row["scale"]]:
        scale_range = " to ".join(dict.fromkeys([f"{min(scales):.2g}", f"{max(scales):.2g}"]))
        print(f"The model saw the images at a scale of {scale_range}. scale= sets it.")
    if ood_images := [f"{row['image']} ({row['unsuitable']})" for row in result.rows if row["unsuitable"]]:
        print(f"The model does not suit {format_list(ood_images)}. Such images give no verdict.")
    if result.is_model_simulated:
        print("This model was trained on simulated wheels only. For real images, train one on your own labels.")
    if result.class_rows:
        print(f"Class fractions: {output_directory / 'classes.csv'}")
        if not any(row["fraction_low"] is not None or row["area_fraction_low"] for row in result.class_rows):
            print("They have no intervals, since the model's error on these images is unknown. dgwseg-audit finds it.")
    result.raise_on_errors()
    if result.images > 1:
        print(f"The least certain images, to label next, lead {output_directory / 'images.csv'}")
    _print_next_commands(config, has_classes=bool(result.class_rows))


def _print_next_commands(config: PredictConfig, *, has_classes: bool) -> None:
    output_directory = Path(config.out)
    masks = output_directory / "masks"
    contains_input = output_directory.resolve() in Path(config.input).resolve().parents
    if (config.geojson or config.rois) and not contains_input:
        masks = output_directory  # a command then reads whichever format the user has corrected
    label_settings = {"masks": masks, "table": config.table, "pixel_size_um": config.pixel_size_um}
    data_settings = {f"data.{key}": value for key, value in {"images": config.input, **label_settings}.items()}
    if has_classes:
        data_settings["classify"] = "true"
    print(f"After correcting some: {format_command('dgwseg-train', {'init_from': config.model} | data_settings)}")
    print(f"Next: {format_command('dgwseg-measure', label_settings | {'input': config.input})}")


def main() -> None:
    run_app("predict", PredictConfig, run_command)
