"""dgwseg-audit"""

from pathlib import Path

import dgwseg
from dgwseg.cli.app import run_app
from dgwseg.cli.messages import format_command
from dgwseg.config.jobs.audit import AuditConfig
from dgwseg.config.network import PRETRAINED

TEXT_KEYS = ("region", "reviewer")
MEASUREMENT_KEYS = (
    "model",
    "input",
    "table",
    "pixel_size_um",
    "region",
    "project_images",
    "geometry",
    "tool_diameter_um",
    "specimen",
    "pixel_size_from",
    "wheel_level",
    "exclude",
    "mixed_pixel_sizes",
    "flips",
    "scale",
    "surface",
    "shape",
)
"""The settings that the printed dgwseg-measure command repeats, besides `spec`."""


def run_command(config: AuditConfig) -> None:
    from dgwseg.reporting.audit_text import format_audit_summary

    if config.serve and not config.masks:
        from dgwseg.labeling_app.audit_page import run_audit_app

        result = run_audit_app(config)
    else:
        result = dgwseg.run_job(config)
    for line in format_audit_summary(result.record, result.wheels, len(result.frames)):
        print(line)
    print(f"Frames: {Path(config.out) / 'frames.csv'}")
    if result.record.progress.is_sufficient:
        print("Next:", format_command("dgwseg-measure", {**_collect_measurement_settings(config), "audit": config.out}))
    else:
        print("To review them, run this command again without serve=false, or with masks= for their labels.")


def _collect_measurement_settings(config: AuditConfig) -> dict[str, object]:
    """Return the settings of `config` that dgwseg-measure also has, except those with their default value."""
    defaults = AuditConfig(input="", out="", model=PRETRAINED)
    settings = {key: getattr(config, key) for key in MEASUREMENT_KEYS if getattr(config, key) != getattr(defaults, key)}
    spec_items = vars(config.spec).items()
    return settings | {f"spec.{key}": value for key, value in spec_items if value != getattr(defaults.spec, key)}


def main() -> None:
    run_app("audit", AuditConfig, run_command, TEXT_KEYS)
