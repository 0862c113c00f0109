"""An audit's state in words, for the terminal, its page and the certificate."""

from collections.abc import Iterator, Sequence

from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.verdicts import assess_wheel
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.metrology.wheel_audit import AuditRecord
from dgwseg.reporting.page import format_count


def describe_planted_errors(record: AuditRecord) -> str:
    """Return a sentence on the reviewer's attention, or on why it was not tested."""
    sentences = []
    if record.planted_count:
        sentences.append(f"{record.caught_count} of {format_count(record.planted_count, 'planted error')} caught.")
    if record.label_file_frame_count and record.label_file_frame_count == record.progress.reviewed_count:
        sentences.append("The reviews came from label files, so no error was planted.")
    elif record.label_file_frame_count:
        frames = format_count(record.label_file_frame_count, "frame")
        sentences.append(f"{frames} from label files, in which no error was planted.")
    return " ".join(sentences)


def collect_audited_figures(wheel: WheelMeasurement) -> dict[str, tuple[Estimate, str]]:
    """Return the main corrected estimates with their units, by label. With the unit `%`, an estimate is a fraction."""
    figures = {"Density": (wheel.density, "per mm²" if wheel.is_calibrated else "per megapixel")}
    if wheel.concentration.is_known:
        figures["Concentration"] = (wheel.concentration, "")
    else:
        figures["Area fraction"] = (wheel.area_fraction, "%")
    figures["D50"] = (wheel.diameters_by_number[50], "µm" if wheel.is_calibrated else "px")
    if wheel.sieve.size.is_known and not wheel.is_face:
        figures["Mean sieve size"] = (wheel.sieve.size, "µm")
    return figures


def count_deciding_frames(wheels: Sequence[WheelMeasurement]) -> int:
    """Return the expected number of further frames that decide every verdict which frames can decide."""
    verdicts = [verdict for wheel in wheels for verdict in assess_wheel(wheel).values()]
    return max((verdict.additional_frame_count or 0 for verdict in verdicts), default=0)


def format_audit_summary(record: AuditRecord, wheels: Sequence[WheelMeasurement], listed_count: int) -> Iterator[str]:
    """Yield the lines that dgwseg-audit prints."""
    progress = record.progress
    yield f"{progress.reviewed_count} of {listed_count} frames reviewed. {describe_planted_errors(record)}".rstrip()
    if not progress.reviewed_count:
        return
    for wheel in wheels:
        if not wheel.audit:
            yield f"{wheel.name}: {wheel.unknown_error_reason}"
            continue
        margins = [
            f"{label} ±{estimate.audit_margin / estimate.value:.1%}"
            for label, (estimate, _) in collect_audited_figures(wheel).items()
            if estimate.value > 0 and estimate.audit_margin > 0
        ]
        margin_text = ", ".join(margins) or "none"
        yield f"{wheel.name}: object F1 {wheel.audit.agreement:.2f}. The audit's margins: {margin_text}."
    if frame_count := count_deciding_frames(wheels):
        total_count = progress.reviewed_count + frame_count
        yield f"About {format_count(frame_count, 'more frame')} should decide the verdict: frame_count={total_count}."
