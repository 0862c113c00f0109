"""A height map without its form, in the orientation of its image."""

from dataclasses import dataclass, replace

import numpy as np

from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage
from dgwseg.imaging.arrays import ImageShape
from dgwseg.imaging.transforms import ORIENTATIONS, apply_orientation, resize_labels
from dgwseg.metrology.array_types import BoolArray
from dgwseg.topography.agreement import find_orientation
from dgwseg.topography.filters import estimate_noise
from dgwseg.topography.form import Form, fit_form, remove_form
from dgwseg.topography.height_map import HeightArray, HeightMap
from dgwseg.topography.protrusion import GritHeights, build_bond_mask, measure_grit_heights
from dgwseg.topography.shading import make_preview


@dataclass(frozen=True, eq=False, kw_only=True)
class LeveledMap:
    """All arrays but `preview_um` have the map's grid, since interpolating heights would spread their spikes."""

    relief: HeightMap
    """The heights over `form`."""
    form: Form
    bond_mask: BoolArray
    noise_um: float
    """The standard deviation of the uncorrelated noise on the grits."""
    preview_um: HeightArray
    image_shape: ImageShape
    orientation: int = 1
    """The EXIF orientation that was applied to the map to make it fit the image."""

    def measure_grits(self, labels: LabelImage) -> GritHeights:
        """Return the heights of the grits in a label image of `image_shape`."""
        return self._measure_window(np.s_[:, :], resize_labels(labels, self.relief.shape), int(labels.max()))

    def measure_crop(self, labels: LabelImage, left: int, top: int) -> GritHeights:
        """Return the heights of other outlines than those that the map was levelled with.

        `labels` is a crop of the image at (`left`, `top`), which may omit grits. The bond around it is used too.
        """
        margin = max(labels.shape) // 2
        padded = np.pad(labels, margin)
        window = []
        indices = []
        for map_length, image_length, start, length in zip(
            self.relief.shape, self.image_shape, (top - margin, left - margin), padded.shape, strict=True
        ):
            image_indices = ((np.arange(map_length) + 0.5) * image_length / map_length).astype(int) - start
            window.append(slice(*np.searchsorted(image_indices, (0, length)).tolist()))
            indices.append(image_indices[window[-1]])
        rows, columns = window
        window_labels = padded[np.ix_(*indices)]
        window_labels[(window_labels == 0) & ~self.bond_mask[rows, columns]] = IGNORE_LABEL
        return self._measure_window((rows, columns), window_labels, int(labels.max()))

    def _measure_window(self, window: tuple[slice, slice], labels: LabelImage, max_label: int) -> GritHeights:
        return measure_grit_heights(
            self.relief.values_um[window],
            labels,
            self.bond_mask[window] & (labels == 0),
            noise_um=self.noise_um,
            roughness_um=self.form.roughness_um,
            label_count=max(max_label, 0) + 1,
        )


def level_height_map(height_map: HeightMap, labels: LabelImage) -> LeveledMap:
    """Return the map without the form of the bond in `labels`, which covers the same field at any resolution.

    Raises `InputError` if the relief coincides with the grits in no orientation.
    """
    image_shape = (labels.shape[0], labels.shape[1])
    map_labels = resize_labels(labels, height_map.shape)
    bond_mask = build_bond_mask(map_labels)
    form = fit_form(height_map.values_um, bond_mask)
    relief_um = remove_form(height_map, form)
    preview_um = make_preview(relief_um, image_shape)
    orientation = find_orientation(preview_um, labels, form.roughness_um)
    if orientation != 1:
        del relief_um, bond_mask, map_labels
        return replace(level_height_map(_reorient_map(height_map, orientation), labels), orientation=orientation)
    return LeveledMap(
        relief=replace(height_map, values_um=relief_um),
        form=form,
        bond_mask=bond_mask,
        noise_um=estimate_noise(relief_um, map_labels > 0),
        preview_um=preview_um,
        image_shape=image_shape,
    )


def _reorient_map(height_map: HeightMap, orientation: int) -> HeightMap:
    values_um = np.ascontiguousarray(apply_orientation(height_map.values_um, orientation))
    if ORIENTATIONS[orientation].transpose:
        height_map = replace(
            height_map, pixel_width_um=height_map.pixel_height_um, pixel_height_um=height_map.pixel_width_um
        )
    return replace(height_map, values_um=values_um)
