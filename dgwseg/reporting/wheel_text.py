"""The formatted results of wheels, which the terminal, the report and the certificate share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from importlib.metadata import version

from dgwseg.config.measurement import MeasurementConfig
from dgwseg.metrology.verdicts import FAILED_OUTCOMES, Outcome, compute_overall_outcome
from dgwseg.metrology.wheel import UnmeasuredWheel, Wheel, WheelMeasurement
from dgwseg.reporting.extension_registry import collect_extension_results
from dgwseg.reporting.key_results import KeyResult, build_key_result, collect_key_results, format_estimate
from dgwseg.reporting.measurement_fields import estimate_grit_count
from dgwseg.reporting.measurement_warnings import (
    collect_messages,
    collect_warnings,
    format_warning_labels,
    get_column_quantity,
)
from dgwseg.reporting.result_extension import Quantity
from dgwseg.reporting.verdict_text import VerdictText, describe_rejection, describe_verdicts

HEADLINE_TITLES = {"protrusion_mean_um": "mean protrusion", "wear_flat_fraction": "wear flats"}
"""The results of optional features that the headline gives, by key."""


@dataclass(frozen=True, kw_only=True)
class WheelText:
    """The text that the report and the certificate show for one wheel."""

    name: str
    config: MeasurementConfig
    specification: str
    outcome: Outcome | None
    headline: str
    rejection_reason: str | None
    verdicts: dict[str, VerdictText]
    warnings: str = ""
    """The labels of all warnings."""
    verdict_warnings: dict[str, str] = field(default_factory=dict)
    """By subject, the labels of the warnings that affect the verdict."""
    key_results: dict[str, KeyResult] = field(default_factory=dict)
    is_simulated: bool = False
    is_audited: bool = False

    @property
    def is_failed(self) -> bool:
        return self.outcome in FAILED_OUTCOMES

    @property
    def is_undecided(self) -> bool:
        """Whether a verdict was asked for or withheld, and the wheel has neither passed nor failed."""
        return self.outcome not in (None, Outcome.CONSISTENT, *FAILED_OUTCOMES)


def describe_wheel(wheel: Wheel) -> WheelText:
    """Return the text for `wheel`. An unmeasured wheel has verdicts, but no results."""
    verdicts = describe_verdicts(wheel)
    warnings = collect_warnings(wheel) if isinstance(wheel, WheelMeasurement) else []
    return WheelText(
        name=wheel.name,
        config=wheel.config,
        specification=wheel.config.spec.describe(),
        outcome=compute_overall_outcome(wheel),
        headline=format_headline(wheel),
        rejection_reason=describe_rejection(wheel),
        verdicts=verdicts,
        warnings=format_warning_labels(warnings, Quantity.ALL),
        verdict_warnings={
            subject: format_warning_labels(warnings, get_column_quantity(subject)) for subject in verdicts
        },
        key_results=collect_key_results(wheel) if isinstance(wheel, WheelMeasurement) else {},
        is_simulated=isinstance(wheel, WheelMeasurement) and wheel.is_simulated,
        is_audited=isinstance(wheel, WheelMeasurement) and wheel.audit is not None,
    )


def partition_notes(wheels: Sequence[Wheel]) -> tuple[list[str], dict[str, list[str]]]:
    """Return the warnings and notes that hold for all measured wheels, and the remaining ones by wheel name."""
    notes = {wheel.name: collect_messages(wheel) for wheel in wheels if isinstance(wheel, WheelMeasurement)}
    first_notes = next(iter(notes.values()))
    common_notes = [note for note in first_notes if all(note in wheel_notes for wheel_notes in notes.values())]
    notes_by_wheel = {
        wheel.name: [note for note in notes.get(wheel.name, ()) if note not in common_notes] for wheel in wheels
    }
    return common_notes, notes_by_wheel


def format_headline(wheel: Wheel) -> str:
    """Return the main results in one line, followed by the labels of the warnings."""
    if isinstance(wheel, UnmeasuredWheel):
        return "Not measured"
    parts = [f"{wheel.pool.grit_count:,} grits"]
    if wheel.audit and (count := estimate_grit_count(wheel)).is_known:
        parts = [f"{count.value:,.0f} grits by the audit"]
    if wheel.is_calibrated and wheel.density.is_known:
        parts.append(f"{format_estimate(wheel.density)[0]} per mm²")
    if wheel.grits_per_mm.is_known:
        parts.append(f"{format_estimate(wheel.grits_per_mm)[0]} per mm of length")
    if (median := wheel.diameters_by_number[50]).is_known:
        parts.append(f"D50 {format_estimate(median, 'µm' if wheel.is_calibrated else 'px')[0]} as seen")
    if wheel.grade:
        parts.append(f"{wheel.grade} or coarser" if wheel.is_face else f"sizes consistent with {wheel.grade}")
    if wheel.concentration.is_known and wheel.has_enough_grits:
        parts.append(f"{'apparent ' if wheel.is_face else ''}concentration C{wheel.concentration.value:.0f}")
    for result in collect_extension_results(wheel):
        if result.key in HEADLINE_TITLES and result.estimate.is_known:
            parts.append(f"{HEADLINE_TITLES[result.key]} {build_key_result(result).value}")
    return append_warning_labels(", ".join(parts), format_warning_labels(collect_warnings(wheel), Quantity.ALL))


def format_date_and_version() -> str:
    return f"{date.today():%d %B %Y}, dgwseg {version('dgwseg')}"


def append_warning_labels(text: str, warning_labels: str) -> str:
    return f"{text} [{warning_labels}]" if warning_labels else text
