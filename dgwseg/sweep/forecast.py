"""The extrapolation of a learning curve, by which unfinished trials are compared."""

from collections.abc import Sequence

MAX_SCORE = 1.0
FORECAST_EPOCHS = 3
MIN_ERROR = 1e-6


def forecast_score(curve: Sequence[float]) -> float:
    """Return the score after `FORECAST_EPOCHS` more epochs, if the error keeps changing by its latest ratio.

    The error is the distance from `MAX_SCORE`. A trial that is behind but improving fast thus outranks one that has
    levelled off.
    """
    if len(curve) < 2:
        return curve[-1]
    previous_error, error = (max(MAX_SCORE - score, MIN_ERROR) for score in curve[-2:])
    return MAX_SCORE - error * (error / previous_error) ** FORECAST_EPOCHS
