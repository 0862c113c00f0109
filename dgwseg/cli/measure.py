"""dgwseg-measure"""

import sys
from pathlib import Path

import dgwseg
from dgwseg.cli.app import run_app
from dgwseg.config.jobs import MeasureConfig

FAIL_ON_EXIT_STATUS = 3
TEXT_KEYS = ("region", "reference", "order", "batch", "operator", "logo", "audit", "heights", "height_unit")


def run_command(config: MeasureConfig) -> None:
    from dgwseg.metrology.verdicts import FAILED_OUTCOMES, Outcome
    from dgwseg.reporting.measurement_terminal import format_terminal_summary

    measurement = dgwseg.run_job(config)
    output_directory = Path(config.out)
    for line in format_terminal_summary(measurement):
        print(line)
    print(f"Report: {output_directory / 'report.html'}")
    print(f"To hand on: {output_directory / 'certificate.html'} and {output_directory / 'results.xlsx'}")
    outcomes = {wheel["verdict"] for wheel in measurement.summary["wheels"]}
    if config.fail_on == "failed" and outcomes & set(FAILED_OUTCOMES):
        sys.exit(FAIL_ON_EXIT_STATUS)
    if config.fail_on == "unconfirmed" and outcomes != {Outcome.CONSISTENT}:
        sys.exit(FAIL_ON_EXIT_STATUS)


def main() -> None:
    run_app("measure", MeasureConfig, run_command, TEXT_KEYS)
