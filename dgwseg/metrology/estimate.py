"""A value with its confidence interval."""

import math
from dataclasses import dataclass, field

import numpy as np

from dgwseg.metrology.array_types import FloatArray


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval. NaN means unknown."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    residuals: FloatArray | None = field(default=None, compare=False, repr=False)
    """Each sampling unit's contribution to the error of the value, for paired comparisons of two wheels."""
    audit_margin: float = field(default=0.0, compare=False, repr=False, kw_only=True)
    """The margin that an audit's reviewed frames contribute to the interval, which more frames would reduce."""

    @classmethod
    def from_margin(cls, value: float, margin: float, residuals: FloatArray | None = None) -> Estimate:
        """Return an estimate whose interval is `value` ± `margin`."""
        return cls(value, value - margin, value + margin, residuals)

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.value)

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    @property
    def margin_without_audit(self) -> float:
        return math.sqrt(max(self.half_width**2 - self.audit_margin**2, 0))

    def scale(self, factor: float) -> Estimate:
        """Return the estimate multiplied by `factor`."""
        residuals = None if self.residuals is None else self.residuals * factor
        value, low, high = (bound * factor for bound in (self.value, self.low, self.high))
        return Estimate(value, low, high, residuals, audit_margin=self.audit_margin * abs(factor))

    def clip(self, minimum: float, maximum: float) -> Estimate:
        """Return the estimate with its value and bounds limited to the range from `minimum` to `maximum`."""
        value, low, high = np.clip([self.value, self.low, self.high], minimum, maximum).tolist()
        return Estimate(value, low, high, self.residuals, audit_margin=self.audit_margin)
