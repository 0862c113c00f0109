"""The lines that dgwseg-measure prints."""

from collections.abc import Iterator

from dgwseg.reporting.difference_text import format_differences
from dgwseg.reporting.lot_overview import summarize_lot
from dgwseg.reporting.measurement import Measurement
from dgwseg.reporting.wheel_text import WheelText, append_warning_labels, describe_wheel, partition_notes

MAX_DETAILED_WHEEL_COUNT = 6
"""For a larger lot, a wheel gets one line, followed only by the reasons why it has failed."""


def format_terminal_summary(measurement: Measurement) -> Iterator[str]:
    """Yield the verdicts, each note once, and finally the outcome of a lot."""
    wheels = [describe_wheel(wheel) for wheel in measurement.all_wheels]
    is_detailed = len(wheels) <= MAX_DETAILED_WHEEL_COUNT
    common_notes, notes_by_wheel = partition_notes(measurement.all_wheels)
    for wheel in wheels:
        outcome_prefix = f"{wheel.outcome.upper()}. " if wheel.outcome else ""
        yield f"{wheel.name}{' (simulated)' if wheel.is_simulated else ''}: {outcome_prefix}{wheel.headline}."
        if not wheel.key_results:
            yield f"  {wheel.rejection_reason}"
            continue
        for subject, verdict in wheel.verdicts.items():
            if is_detailed or verdict.is_failed:
                reason = "" if wheel.rejection_reason else f" {verdict.reason}"
                yield f"  {subject.capitalize()}: {verdict.outcome}.{reason}"
        if is_detailed:
            yield from _format_differences(measurement, wheel)
            yield from (f"  Note: {note}" for note in notes_by_wheel[wheel.name])
    yield from (f"Note: {note}" for note in common_notes)
    if len(wheels) > 1:
        yield " ".join(summarize_lot(wheels)).rstrip()


def _format_differences(measurement: Measurement, wheel: WheelText) -> Iterator[str]:
    for title, difference in format_differences(measurement, wheel.name).items():
        interval = f" ({difference.interval})" if difference.interval else ""
        significance = "" if difference.is_significant else ", no clear difference"
        line = f"  {title} against {measurement.reference}: {difference.value}{interval}{significance}"
        yield f"{append_warning_labels(line, difference.warnings)}."
