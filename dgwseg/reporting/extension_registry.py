"""The features that add results to dgwseg-measure."""

from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.reporting.audit_results import AuditResults
from dgwseg.reporting.class_results import ClassResults
from dgwseg.reporting.height_results import HeightResults
from dgwseg.reporting.result_extension import ResultExtension, WheelResult
from dgwseg.reporting.specimen_details import SpecimenResults

EXTENSIONS: tuple[ResultExtension, ...] = (
    AuditResults(),
    SpecimenResults(),
    ClassResults(),
    HeightResults(),
)
"""In the order in which their results are shown."""


def collect_extension_results(wheel: WheelMeasurement) -> list[WheelResult]:
    return [result for extension in EXTENSIONS for result in extension.collect_results(wheel)]
