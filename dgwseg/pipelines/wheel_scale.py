"""One physical scale for the images of a wheel, from the grit sizes that the model finds in all of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dgwseg.data.dataset import Dataset, DatasetRecord
from dgwseg.data.exclusions.excluded_regions import get_data_bar_height
from dgwseg.data.reading import LoadedRecord, read_pixel_size, read_record
from dgwseg.exceptions import InputError

if TYPE_CHECKING:
    from dgwseg.inference.segmenter import Segmentation, Segmenter
    from dgwseg.inference.size_distribution import SizeDistribution


@dataclass(frozen=True, kw_only=True)
class RecordSegmenter:
    """Segments the records of a dataset, each at the scale of its wheel where that is known."""

    model: Segmenter
    sizes_by_name: Mapping[str, SizeDistribution]
    fixed_scale: float | None = None
    """The scale of every image, in place of an estimate."""

    def segment(self, loaded: LoadedRecord) -> Segmentation:
        """Return the segmentation of a record's image, given its pixel size and data bar."""
        assert loaded.image is not None
        return self.model.segment(
            loaded.image.pixels,
            loaded.metadata.pixel_size_um,
            loaded.metadata.excluded_regions,
            self.sizes_by_name.get(loaded.name),
            self.fixed_scale,
        )


def build_record_segmenter(
    model: Segmenter,
    dataset: Dataset,
    *,
    records: Sequence[DatasetRecord] | None = None,
    get_wheel: Callable[[DatasetRecord], str] | None = None,
    nominal_diameters_um: Mapping[str, float] | None = None,
) -> RecordSegmenter:
    """Return a segmenter for `records`, after a first pass over those images of their wheels that have a pixel size.

    `nominal_diameters_um` has the specified grit size of some wheels. Read errors are left to the pass that follows.
    """
    from dgwseg.inference.size_distribution import pool_typical_diameter

    if not model.estimates_diameter:
        return RecordSegmenter(model=model, sizes_by_name={})
    get_wheel = get_wheel or dataset.get_wheel
    nominal_diameters_um = nominal_diameters_um or {}
    image_counts = Counter(map(get_wheel, dataset.records))
    wheels = {get_wheel(record) for record in (dataset.records if records is None else records)}
    wheels = {wheel for wheel in wheels if image_counts[wheel] > 1 or wheel in nominal_diameters_um}
    estimates_by_wheel: dict[str, dict[str, tuple[SizeDistribution, float]]] = defaultdict(dict)
    for record in dataset.records:
        with suppress(InputError):
            if get_wheel(record) in wheels and (pixel_size_um := read_pixel_size(record, dataset.source)):
                sizes = _estimate_record_sizes(model, read_record(record, dataset.source))
                estimates_by_wheel[get_wheel(record)][record.name] = (sizes, pixel_size_um)
    sizes_by_name = {}
    for wheel, estimates in estimates_by_wheel.items():
        diameter_um = pool_typical_diameter(list(estimates.values()), nominal_diameters_um.get(wheel))
        for name, (sizes, pixel_size_um) in estimates.items():
            sizes_by_name[name] = replace(sizes, typical_diameter=diameter_um / pixel_size_um)
    return RecordSegmenter(model=model, sizes_by_name=sizes_by_name)


def _estimate_record_sizes(model: Segmenter, loaded: LoadedRecord) -> SizeDistribution:
    assert loaded.image is not None
    specimen_height = len(loaded.image.pixels) - get_data_bar_height(loaded.metadata.excluded_regions)
    return model.estimate_sizes(loaded.image.pixels[:specimen_height])
