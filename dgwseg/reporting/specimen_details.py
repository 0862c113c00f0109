"""The results that concern the specimen itself: the figures of a round tool, and the scale bar."""

from collections.abc import Iterator
from dataclasses import dataclass

from dgwseg.imaging.scale_bar_reading import ScaleBarReading
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.reporting.result_extension import Quantity, ResultExtension, SectionImage, WheelResult
from dgwseg.reporting.scale_bar_figure import build_scale_bar_figure

CYLINDER_METHOD = (
    "Only the band along the tool's axis is measured, since grits on the flanks are seen from the side. Its area is "
    "that of the curved surface. Grits per mm is the density times the circumference, so it assumes that the far side "
    "is like the side that was imaged."
)


@dataclass(frozen=True, kw_only=True)
class SpecimenDetails:
    """An attachment of `ImageMeasurement`."""

    scale_bar: ScaleBarReading | None
    area_warnings: tuple[str, ...]


class SpecimenResults(ResultExtension):
    def collect_results(self, wheel: WheelMeasurement) -> Iterator[WheelResult]:
        yield WheelResult(
            key="grits_per_mm",
            label="Grits per length",
            estimate=wheel.grits_per_mm,
            unit="per mm",
            quantity=Quantity.COUNT,
        )
        diameter = Estimate(wheel.tool_diameter_um) if wheel.tool_diameter_um else Estimate()
        yield WheelResult(
            key="tool_diameter_um", label="Tool diameter", estimate=diameter, unit="µm", quantity=~Quantity.ALL
        )

    def collect_notes(self, wheel: WheelMeasurement) -> list[str]:
        all_details = filter(None, (image.get_attachment(SpecimenDetails) for image in wheel.pool.images))
        return list(dict.fromkeys(warning for details in all_details for warning in details.area_warnings))

    def describe_method(self, wheel: WheelMeasurement) -> dict[str, str]:
        return {"Round tools": CYLINDER_METHOD} if wheel.config.geometry == "cylinder" else {}


def find_scale_bar_figure(image: ImageMeasurement) -> SectionImage | None:
    """Return the image's scale bar as it was read, or None if none was read."""
    details = image.get_attachment(SpecimenDetails)
    return build_scale_bar_figure(details.scale_bar) if details and details.scale_bar else None
