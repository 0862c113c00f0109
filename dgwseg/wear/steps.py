"""The totals over all spots of one step, which leads from one stage of wear to the next."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest, t

from dgwseg.metrology.estimate import Estimate
from dgwseg.wear.comparison import ClassChanges, SpotResult
from dgwseg.wear.matching import Fate, MatchResult


@dataclass(frozen=True)
class Proportion:
    count: int
    total: int

    def estimate(self) -> Estimate:
        """Return the fraction with its 95% Wilson interval. It is unknown if `total` is 0."""
        if not self.total:
            return Estimate()
        interval = binomtest(self.count, self.total).proportion_ci(method="wilson")
        return Estimate(self.count / self.total, interval.low, interval.high)


@dataclass(kw_only=True)
class WearStep:
    earlier_stage: str
    later_stage: str
    results: list[SpotResult] = field(default_factory=list)
    """One for each spot that was compared."""
    rejections: list[str] = field(default_factory=list)
    """A message for each spot whose two images could not be compared."""
    unexplained_spots: list[str] = field(default_factory=list)
    """Those of the rejected spots that may have lost their grits. Without them, every figure could be too low."""
    unknown_model_error: str | None = None
    """Why the error of a model that predicted some of the grits is unknown. The step then has no intervals."""

    @property
    def has_figures(self) -> bool:
        return bool(self.results) and not self.unexplained_spots

    @property
    def matches(self) -> list[MatchResult]:
        return [result.match for result in self.results]

    @property
    def area_changes(self) -> NDArray[np.float64]:
        """The relative changes in area of the grits whose area is comparable."""
        return _concatenate_finite(match.area_change for match in self.matches)

    @property
    def height_losses_um(self) -> NDArray[np.float64]:
        return _concatenate_finite(result.height_losses_um for result in self.results)

    def count_earlier_grits(self, fate: Fate) -> int:
        return _count_true(match.earlier_fates == fate for match in self.matches)

    def count_later_grits(self, fate: Fate) -> int:
        return _count_true(match.later_fates == fate for match in self.matches)

    def compute_proportions(self) -> dict[str, Proportion]:
        """Return the proportions by their names in summary.json.

        Kept and lost are of the earlier grits, new of the later ones, and the rest of the assessed ones.
        """
        kept_count = self.count_earlier_grits(Fate.KEPT)
        lost_count = self.count_earlier_grits(Fate.LOST)
        new_count = self.count_later_grits(Fate.NEW)
        assessed_count = _count_true(match.is_assessed for match in self.matches)
        return {
            "kept": Proportion(kept_count, kept_count + lost_count),
            "lost": Proportion(lost_count, kept_count + lost_count),
            "new": Proportion(new_count, new_count + self.count_later_grits(Fate.KEPT)),
            "broken": Proportion(_count_true(match.is_broken for match in self.matches), assessed_count),
            "more_exposed": Proportion(_count_true(match.is_more_exposed for match in self.matches), assessed_count),
        }

    def estimate_height_loss(self) -> Estimate:
        """Return the mean loss of protrusion of the kept grits in µm, with Student's interval over the grits."""
        losses = self.height_losses_um
        if len(losses) < 2:
            return Estimate(*losses.tolist())
        margin = t.ppf(0.975, len(losses) - 1) * losses.std(ddof=1) / np.sqrt(len(losses))
        return Estimate.from_margin(float(losses.mean()), float(margin))

    def compute_wear_flat_fractions(self) -> tuple[float, float] | None:
        """Return the flats' fraction of the area that both views show, at the earlier and at the later stage."""
        results = [result for result in self.results if result.wear_flat_areas and result.common_area]
        if not results:
            return None
        pixel_areas = np.array([result.pixel_size_um for result in results], float) ** 2
        if np.isnan(pixel_areas).any():
            pixel_areas[:] = 1
        flat_areas = pixel_areas @ np.array([result.wear_flat_areas for result in results])
        earlier_fraction, later_fraction = flat_areas / (pixel_areas @ [result.common_area for result in results])
        return float(earlier_fraction), float(later_fraction)

    def sum_class_changes(self) -> ClassChanges:
        changes = [result.class_changes for result in self.results]
        return ClassChanges(
            transitions=sum((change.transitions for change in changes), Counter[tuple[str, str]]()),
            lost=sum((change.lost for change in changes), Counter[str]()),
            new=sum((change.new for change in changes), Counter[str]()),
        )


def _count_true(masks: Iterable[NDArray[np.bool_]]) -> int:
    return sum(int(mask.sum()) for mask in masks)


def _concatenate_finite(arrays: Iterable[NDArray[np.float64]]) -> NDArray[np.float64]:
    values = np.concatenate([[], *arrays])
    return values[np.isfinite(values)]
