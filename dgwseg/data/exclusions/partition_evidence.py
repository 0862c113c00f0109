"""The measures that tell a tool and its background from two areas of one specimen."""

from functools import cached_property

import cv2
import numpy as np

from dgwseg.data.exclusions.appearance import Appearance, blur_map, compute_distances
from dgwseg.data.exclusions.partitions import Partition
from dgwseg.data.exclusions.silhouette import fit_silhouette

EDGE_WIDTH = 2
"""Cells within this distance of the boundary belong to neither part."""
RIM_WIDTH = 14
"""The depth of the tool's rim, whose bond is compared with the adjacent background."""
BOND_PERCENTILE = 30
"""The cells of the tool below this percentile of detail represent its bond."""
DARK_OFFSET = 20
"""Added to the brightness in a relative difference, so that noise in dark areas is no step."""


class PartitionEvidence:
    """The measures of one partition. Each is computed on first use, because most partitions fail the first test."""

    def __init__(self, appearance: Appearance, partition: Partition) -> None:
        self._appearance = appearance
        self._log_odds = partition.log_odds
        self.tool_mask = partition.tool_mask
        self._tool_depths = compute_distances(~self.tool_mask)
        self._background_depths = compute_distances(self.tool_mask)
        self._tool = (self._tool_depths > EDGE_WIDTH) & appearance.valid_mask
        self._background = (self._background_depths > EDGE_WIDTH) & appearance.valid_mask
        self._rim = self._tool & (self._tool_depths < RIM_WIDTH)
        self.background_fraction = float(np.mean(~self.tool_mask[appearance.valid_mask]))
        self.has_both_parts = bool(self._rim.any() and self._background.any())

    @cached_property
    def confusion(self) -> float:
        """The sum of each part's fraction that resembles the other part."""
        return float(np.mean(self._log_odds[self.tool_mask] < 0) + np.mean(self._log_odds[~self.tool_mask] > 0))

    @cached_property
    def component_count(self) -> int:
        return cv2.connectedComponents(self.tool_mask.view(np.uint8))[0] - 1

    @cached_property
    def straight_edge_count(self) -> int:
        silhouette = fit_silhouette(self.tool_mask, ~self.tool_mask)
        if silhouette is None:
            return 0
        return 2 if silhouette.width else 1

    @cached_property
    def concavity(self) -> float:
        """The mean depth of the tool's outline below its convex hull. A cluster of particles has a deep one."""
        contours = cv2.findContours(self.tool_mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        area = sum(cv2.contourArea(cv2.convexHull(contour)) - cv2.contourArea(contour) for contour in contours)
        return area * EDGE_WIDTH / np.count_nonzero(~self.tool_mask & (self._background_depths <= EDGE_WIDTH))

    @cached_property
    def color_step(self) -> float:
        """The relative difference of color between the background and the adjacent bond, at its lower quartile.

        A bare patch has none, because it continues between the grits.
        """
        color = self._appearance.color
        log_detail = self._appearance.log_detail
        bond = self._rim & (log_detail <= np.percentile(log_detail[self._rim], BOND_PERCENTILE))
        weights = blur_map(self._background, RIM_WIDTH / 2)[bond, None] + 1e-9
        background_colors = blur_map(color * self._background[..., None], RIM_WIDTH / 2)[bond] / weights
        differences = (np.abs(color[bond] - background_colors) * (1, 2, 2)).max(axis=1)
        brightness = np.maximum(color[bond, 0], background_colors[:, 0]) + DARK_OFFSET
        return float(np.percentile(differences / brightness, 25))

    @cached_property
    def bond_detail_ratio(self) -> float:
        """The background's detail relative to that of the bond. A bare patch has about 1."""
        log_detail = self._appearance.log_detail
        bond_log_detail = np.percentile(log_detail[self._tool], BOND_PERCENTILE)
        return float(np.exp(np.median(log_detail[self._background]) - bond_log_detail))

    @cached_property
    def detail_ratio(self) -> float:
        """The background's mean detail relative to the tool's."""
        detail = np.exp(self._appearance.log_detail)
        return float(detail[self._background].mean() / detail[self._tool].mean())

    @cached_property
    def blur_ratio(self) -> float:
        """The ratio of coarse to fine detail in the background, relative to the tool's. Defocus raises it above 1."""
        luma = self._appearance.color[..., 0]
        coarse_detail = np.abs(blur_map(luma, 1.5) - blur_map(luma, 3))
        tool_detail = max(float(np.median(coarse_detail[self._tool])), 1e-3)
        return float(np.median(coarse_detail[self._background])) / tool_detail / self.detail_ratio

    @cached_property
    def tool_blob_count(self) -> int:
        return self._appearance.count_blobs(self._tool)

    @cached_property
    def background_blob_count(self) -> int:
        return self._appearance.count_blobs(self._background)
