"""An audit's part of the results of dgwseg-measure."""

from collections.abc import Iterator, Mapping
from typing import Any

from dgwseg.metrology.image_pool import DENSITY_UNIT_AREA
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.metrology.wheel_audit import WheelAudit
from dgwseg.reporting.audit_text import collect_audited_figures, describe_planted_errors
from dgwseg.reporting.page import format_count
from dgwseg.reporting.result_extension import MeasurementWarning, Quantity, ReportSection, ResultExtension

METHOD = (
    "The reviewer corrected the model's outlines in random counting frames. Each figure is the reviewer's value in "
    "the frames, plus the model's difference between all images and the frames, weighted by how well the model "
    "agrees with the reviewer. The intervals cover the error of that correction and the variation between the images, "
    "and hold whenever the reviewer stopped. They take the reviewer's outlines as true."
)


class AuditResults(ResultExtension):
    """Describes the audit, also one that was rejected. The corrected estimates are the wheel's own."""

    def collect_summary_fields(self, wheel: WheelMeasurement) -> Mapping[str, Any]:
        if not (audit := _find_audit(wheel)):
            return {}
        record = audit.lot.record
        return {
            "audit": {
                "id": record.id,
                "is_applied": wheel.audit is not None,
                "frame_count": _count_own_frames(audit),
                "lot_frame_count": record.progress.reviewed_count,
                "seed": record.seed,
                "reviewers": list(record.reviewers),
                "date": record.date,
                "planted_errors": record.planted_count,
                "caught_errors": record.caught_count,
                "object_f1": round(audit.agreement, 4),
            }
        }

    def collect_warnings(self, wheel: WheelMeasurement) -> Iterator[MeasurementWarning]:
        if not (audit := wheel.audit):
            return
        record = audit.lot.record
        if record.caught_count < record.planted_count:
            yield MeasurementWarning(
                quantities=Quantity.ALL,
                label="planted errors missed",
                text=f"{describe_planted_errors(record)} The intervals are wider for that.",
            )
        if not audit.sample:
            yield MeasurementWarning(
                quantities=Quantity.ALL,
                label="corrected from other wheels",
                text="Too few reviewed frames lie in this wheel's images, so the correction is that of the lot.",
                advice="Review more frames.",
            )

    def describe_traceability(self, wheel: WheelMeasurement) -> Mapping[str, str]:
        if not (audit := _find_audit(wheel)):
            return {}
        record = audit.lot.record
        frames = format_count(record.progress.reviewed_count, "random frame")
        if len(audit.lot.images_by_wheel) > 1:
            frames += f" of the lot, {_count_own_frames(audit)} of them in this wheel"
        reviewers = ", ".join(record.reviewers)
        sentences = [f"{frames}, reviewed by {reviewers} on {record.date}.", describe_planted_errors(record)]
        sentences.append(f"Audit id {record.id}, seed {record.seed}." if wheel.audit else "The audit was not applied.")
        return {"Audit": " ".join(filter(None, sentences))}

    def describe_method(self, wheel: WheelMeasurement) -> Mapping[str, str]:
        return {"Audit": METHOD} if wheel.audit else {}

    def build_sections(self, wheel: WheelMeasurement) -> Iterator[ReportSection]:
        if not (audit := wheel.audit):
            return
        pool = wheel.pool
        model_values = {
            "Density": pool.estimate_density().value * DENSITY_UNIT_AREA,
            "Area fraction": pool.estimate_area_fraction().value,
            "D50": pool.estimate_quantiles(pool.diameters, pool.edge_weights, [0.5])[0].value,
        }
        estimates = {label: estimate for label, (estimate, _) in collect_audited_figures(wheel).items()}
        estimates["Area fraction"] = wheel.area_fraction
        rows = [
            [
                label,
                f"{estimate.value / model_value - 1:+z.1%}" if model_value > 0 else "The model found none",
                f"±{estimate.audit_margin / estimate.value:.1%}",
                f"±{estimate.margin_without_audit / estimate.value:.1%}",
            ]
            for label, model_value in model_values.items()
            if (estimate := estimates[label]).value > 0
        ]
        yield ReportSection(
            title="Audit",
            paragraphs=[
                f"In the reviewed frames the model has an object F1 of {audit.agreement:.2f}. The wheel's figures are "
                "corrected. The overlays, grits.csv and images.csv show the model's own outlines."
            ],
            table=[["Figure", "Correction", "Margin from the audit", "Margin from the images"], *rows],
        )


def _find_audit(wheel: WheelMeasurement) -> WheelAudit | None:
    """Return the wheel's audit, even if it was rejected."""
    return wheel.audit or WheelAudit.find(wheel.pool.images)


def _count_own_frames(audit: WheelAudit) -> int:
    return sum(len(image.reviewed_frames) for image in audit.lot.images_by_wheel[audit.wheel])
