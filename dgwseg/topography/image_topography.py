"""The height measurements of one image: all that later steps need, without the full map."""

from dataclasses import dataclass

import numpy as np

from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage, compute_equivalent_diameter, compute_label_areas
from dgwseg.exceptions import InputError
from dgwseg.imaging.transforms import resize_labels
from dgwseg.metrology.array_types import BoolArray, FloatArray
from dgwseg.topography.agreement import ORIENTATION_DESCRIPTIONS, SIGNIFICANT_SIGMAS
from dgwseg.topography.form import Form, compute_form_radius
from dgwseg.topography.height_map import HeightArray, HeightMap
from dgwseg.topography.leveled_map import LeveledMap, level_height_map
from dgwseg.topography.protrusion import GritHeights

RELIEF_QUANTILE_COUNT = 1000
MAX_MISSING_FRACTION = 0.5
MAX_PLAUSIBLE_SLOPE = 2.0
PLAUSIBLE_PROTRUSION_RATIOS = (0.004, 4.0)
"""The range of the protrusion over the diameter. An error of 1,000 in the unit moves any real wheel out of it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageTopography(GritHeights):
    """The heights of each grit by label, and the properties of the whole map."""

    bond_roughness_um: float
    """The standard deviation of the bond about the form."""
    noise_um: float
    """The standard deviation of the uncorrelated noise on the grits."""
    missing_fraction: float
    """The fraction of the specimen's points that the instrument did not measure."""
    form_radius_um: float | None
    relief_quantiles_um: FloatArray
    """Evenly spaced quantiles of the specimen's height over the form, without spikes: its material ratio curve."""
    preview_um: HeightArray
    """A thumbnail of that relief, which covers the image's field. It is NaN outside the specimen."""
    field_width_um: float | None
    warnings: tuple[str, ...] = ()


def measure_topography(height_map: HeightMap, labels: LabelImage) -> ImageTopography:
    """Return the heights of the grits in `labels`, which covers the same field as the map at any resolution.

    Raises `InputError` if the relief does not coincide with the grits, or if an assumed unit is not plausible.
    """
    return measure_leveled_map(level_height_map(height_map, labels), labels)


def measure_leveled_map(leveled: LeveledMap, labels: LabelImage) -> ImageTopography:
    """Return the result of `measure_topography` for a map that was levelled with `labels`."""
    relief = leveled.relief
    form = leveled.form
    grits = leveled.measure_grits(labels)
    if relief.is_unit_assumed:
        _validate_assumed_unit(relief, labels, grits, form)
    warnings = []
    if leveled.orientation != 1:
        warnings.append(f"The height map was {ORIENTATION_DESCRIPTIONS[leveled.orientation]} to fit the image.")
    if _compute_known_median(grits.mean_height_um) < -SIGNIFICANT_SIGMAS * form.roughness_um:
        warnings.append("Most grits lie below the bond: the map holds depths, or the instrument saw through them.")
    preview_labels = resize_labels(labels, (leveled.preview_um.shape[0], leveled.preview_um.shape[1]))
    preview_um = np.where(preview_labels == IGNORE_LABEL, np.float32(np.nan), leveled.preview_um)
    specimen_mask = resize_labels(labels, relief.shape) != IGNORE_LABEL
    missing_fraction = _compute_missing_fraction(relief.values_um, specimen_mask)
    if missing_fraction > MAX_MISSING_FRACTION:
        warnings.append("Most points of the height map are missing.")
    return ImageTopography(
        **vars(grits),
        bond_roughness_um=form.roughness_um,
        noise_um=leveled.noise_um,
        missing_fraction=missing_fraction,
        form_radius_um=compute_form_radius(relief, form),
        relief_quantiles_um=_compute_relief_quantiles(preview_um),
        preview_um=preview_um,
        field_width_um=relief.field_width_um,
        warnings=tuple(warnings),
    )


def _compute_known_median(values: FloatArray) -> float:
    known_values = values[~np.isnan(values)]
    return float(np.median(known_values)) if len(known_values) else np.nan


def _compute_missing_fraction(relief_um: HeightArray, specimen_mask: BoolArray) -> float:
    return np.count_nonzero(np.isnan(relief_um) & specimen_mask) / np.count_nonzero(specimen_mask)


def _compute_relief_quantiles(relief_um: HeightArray) -> FloatArray:
    heights = relief_um[~np.isnan(relief_um)]
    if not len(heights):
        raise InputError("Its height map has too few measured points: more than half are missing everywhere.")
    return np.quantile(heights, (np.arange(RELIEF_QUANTILE_COUNT) + 0.5) / RELIEF_QUANTILE_COUNT).astype(float)


def _validate_assumed_unit(height_map: HeightMap, labels: LabelImage, grits: GritHeights, form: Form) -> None:
    """Raise `InputError` if the bond is steeper than a wheel's, or distinct grits have a height unlike their size."""
    field_width_um = height_map.field_width_um
    if not field_width_um:
        return
    advice = "Set height_unit= to nm, mm or m, or to um if that is right."
    rise_um = 2 * np.hypot(form.coefficients[0, 1], form.coefficients[1, 0])
    if rise_um > MAX_PLAUSIBLE_SLOPE * field_width_um * max(1, labels.shape[0] / labels.shape[1]):
        raise InputError(
            f"Its height map states no unit. In µm, the bond would rise by {rise_um:,.0f} µm across a field of "
            f"{field_width_um:,.0f} µm. {advice}"
        )
    protrusion_um = _compute_known_median(grits.protrusion_um)
    is_distinct = _compute_known_median(grits.mean_height_um) > SIGNIFICANT_SIGMAS * form.roughness_um
    if not is_distinct:
        return
    areas = compute_label_areas(labels)[1:]
    diameter_um = compute_equivalent_diameter(np.median(areas[areas > 0])) * field_width_um / labels.shape[1]
    min_ratio, max_ratio = PLAUSIBLE_PROTRUSION_RATIOS
    if not min_ratio <= protrusion_um / diameter_um <= max_ratio:
        raise InputError(
            f"Its height map states no unit. In µm, grits that are {diameter_um:.3g} µm wide would protrude by "
            f"{protrusion_um:,.5g} µm. {advice}"
        )
