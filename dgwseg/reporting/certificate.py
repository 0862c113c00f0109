"""certificate.html of dgwseg-measure: one printed page per wheel."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dgwseg.metrology.wheel import Wheel, WheelMeasurement
from dgwseg.reporting.lot_charts import shorten_label
from dgwseg.reporting.measurement import Measurement
from dgwseg.reporting.measurement_warnings import collect_warnings
from dgwseg.reporting.page import write_page
from dgwseg.reporting.result_extension import MeasurementWarning, SectionImage
from dgwseg.reporting.size_curves import SizeCurves, build_size_curves
from dgwseg.reporting.specimen_details import find_scale_bar_figure
from dgwseg.reporting.traceability import compute_combined_checksum, describe_traceability, get_input_checksums
from dgwseg.reporting.wheel_gallery import GalleryCollector, OverlayFigure
from dgwseg.reporting.wheel_text import WheelText, describe_wheel, format_date_and_version

MAX_LISTED_CHECKSUMS = 18
"""traceability.json lists any number of files, and the combined checksum on the certificate covers them all."""
PRINTED_CHECKSUM_LENGTH = 16
MAX_FILE_NAME_LENGTH = 24
LINE_LENGTH = 90
WARNING_LINE_LENGTH = 18
"""The number of characters in a line across the page, and in one beside a figure."""
MIN_RESULT_LINE_COUNT = 15
"""The least height of the image and the chart beside the results."""
MAX_VARIABLE_LINE_COUNT = 28


@dataclass(frozen=True, kw_only=True)
class CertificatePage:
    """The fields with defaults are empty for a wheel that was not measured."""

    wheel: WheelText
    certificate_id: str
    logo_uri: str | None
    warnings: list[MeasurementWarning] = field(default_factory=list)
    is_predicted: bool = False
    cover: OverlayFigure | None = None
    size_curves: SizeCurves | None = None
    scale_bar: SectionImage | None = None
    """The first scale bar that was read."""
    traceability: dict[str, str] = field(default_factory=dict)
    checksums: list[tuple[str, str]] = field(default_factory=list)
    """The name and the start of the checksum of each image, or of its mask if it has no micrograph."""
    combined_checksum: str = ""

    @property
    def is_dense(self) -> bool:
        """Whether the page needs smaller type to fit on one sheet, by an estimate of its variable lines."""
        results = [result for result in self.wheel.key_results.values() if result.is_certified]
        certificate = self.wheel.config.certificate
        wide_texts = [*self.traceability.values(), self.wheel.name, certificate.order or "", certificate.batch or ""]
        result_line_count = sum(1 + len(result.warnings) // WARNING_LINE_LENGTH for result in results)
        result_line_count += sum(len(warning.text) for warning in self.warnings) // (LINE_LENGTH * 2 // 3)
        other_line_count = sum(1 + len(text) // LINE_LENGTH for text in wide_texts)
        other_line_count += min(len(self.checksums), MAX_LISTED_CHECKSUMS) // 3
        return max(result_line_count, MIN_RESULT_LINE_COUNT) + other_line_count > MAX_VARIABLE_LINE_COUNT


def write_certificate(
    path: Path, measurement: Measurement, galleries: GalleryCollector, logo_uris: Mapping[str, str]
) -> None:
    """Write the certificates of all wheels. `logo_uris` holds the data URI of each logo by its path."""
    pages = [
        _build_page(wheel, measurement.certificate_ids[wheel.name], galleries, logo_uris)
        for wheel in measurement.all_wheels
    ]
    write_page(
        path,
        "certificate.html",
        pages=pages,
        max_listed_checksums=MAX_LISTED_CHECKSUMS,
        date_and_version=format_date_and_version(),
    )


def _build_page(
    wheel: Wheel, certificate_id: str, galleries: GalleryCollector, logo_uris: Mapping[str, str]
) -> CertificatePage:
    text = describe_wheel(wheel)
    logo_uri = logo_uris.get(wheel.config.certificate.logo or "")
    if not isinstance(wheel, WheelMeasurement):
        return CertificatePage(wheel=text, certificate_id=certificate_id, logo_uri=logo_uri)
    checksums = [
        (shorten_label(checksum.file_name or image.source.name, MAX_FILE_NAME_LENGTH), checksum.sha256)
        for image in wheel.pool.images
        for checksum in get_input_checksums(image)[:1]
    ]
    return CertificatePage(
        wheel=text,
        certificate_id=certificate_id,
        logo_uri=logo_uri,
        warnings=collect_warnings(wheel),
        is_predicted=bool(wheel.models),
        cover=galleries.covers.get(wheel.name),
        size_curves=build_size_curves([wheel]),
        scale_bar=next(filter(None, map(find_scale_bar_figure, wheel.pool.images)), None),
        traceability=describe_traceability(wheel),
        checksums=[(name, digest[:PRINTED_CHECKSUM_LENGTH]) for name, digest in checksums],
        combined_checksum=compute_combined_checksum(wheel.pool.images),
    )
