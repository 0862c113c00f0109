"""dgwseg-wear"""

from pathlib import Path

import dgwseg
from dgwseg.cli.app import run_app
from dgwseg.config.jobs import WearConfig
from dgwseg.exceptions import InputError


def run_command(config: WearConfig) -> None:
    from dgwseg.reporting.wear_text import describe_step, describe_study

    summary = dgwseg.run_job(config)
    simulated_suffix = " (simulated)" if summary["simulated"] else ""
    for step in summary["steps"]:
        print(f"{step['from']} to {step['to']}{simulated_suffix}: {describe_step(step)}")
    print(describe_study(summary))
    print(f"Report: {Path(config.out, 'report.html')}", flush=True)
    if summary["refused"]:
        raise InputError.from_messages("The results lack these:", summary["refused"])


def main() -> None:
    run_app("wear", WearConfig, run_command, text_keys=["stages", "work", "region", "heights", "height_unit"])
