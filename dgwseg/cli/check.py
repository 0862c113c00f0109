"""dgwseg-check"""

from dataclasses import asdict
from pathlib import Path

import dgwseg
from dgwseg.cli.app import run_app
from dgwseg.cli.messages import format_command
from dgwseg.config.data import DataConfig
from dgwseg.config.jobs import CheckConfig, MeasureConfig
from dgwseg.exceptions import InputError

TEXT_KEYS = ("heights", "height_unit")


def run_command(config: CheckConfig) -> None:
    from dgwseg.reporting.check import describe_conclusion, describe_dataset

    summary = dgwseg.run_job(config)
    for title, text in describe_dataset(summary).items():
        print(f"{title + ':':<12}{text}")
    for warning in summary.notes:
        print(f"Note: {warning}")
    print(f"Contact sheet: {Path(config.out, 'report.html')}", flush=True)
    if summary.problems:
        raise InputError.from_messages("The data has these errors:", summary.problems)

    defaults = asdict(DataConfig())
    overrides = {f"data.{key}": value for key, value in asdict(config.data).items() if value != defaults[key]}
    if config.heights and not config.data.images:
        settings = {"heights": config.heights, "height_unit": config.height_unit} | asdict(config.data)
        overrides = {
            key: value for key, value in settings.items() if value != defaults.get(key) and hasattr(MeasureConfig, key)
        }
        print(f"{describe_conclusion(summary)} Next: {format_command('dgwseg-measure', overrides)}")
    elif summary.labelled:
        if config.classify:
            overrides["classify"] = True
        print(f"{describe_conclusion(summary)} Next: {format_command('dgwseg-train', overrides)}")
    else:
        command = format_command("dgwseg-label", overrides | {"out": "project"})
        print(f"{describe_conclusion(summary)} There are no labels yet. Next: {command}")


def main() -> None:
    run_app("check", CheckConfig, run_command, TEXT_KEYS)
