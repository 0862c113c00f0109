"""The first part of a lot's report: how many wheels failed, why, and how each batch did."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dgwseg.metrology.verdicts import Outcome
from dgwseg.reporting.page import format_count
from dgwseg.reporting.wheel_text import WheelText
from dgwseg.text import natural_sort_key

MAX_NAME_LIST_LENGTH = 60
"""The headline names the failed wheels if that takes at most this many characters."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One reason why wheels have failed or are not decided."""

    wheels: list[WheelText]
    subject: str
    """Empty if the reason holds for every subject."""
    outcome: Outcome
    reason: str
    warnings: str


@dataclass(frozen=True, kw_only=True)
class BatchSummary:
    name: str
    wheels: list[WheelText]
    consistent_count: int
    undecided_count: int
    failed_wheels: list[WheelText]


def summarize_lot(wheels: Sequence[WheelText]) -> tuple[str, str]:
    """Return the headline of a lot, such as "2 of 8 wheels failed: W3, W7.", and a sentence on the other wheels."""
    failed_names = [wheel.name for wheel in wheels if wheel.is_failed]
    consistent_count = sum(wheel.outcome is Outcome.CONSISTENT for wheel in wheels)
    undecided_count = sum(wheel.is_undecided for wheel in wheels)
    unspecified_count = sum(wheel.outcome is None for wheel in wheels)
    total = format_count(len(wheels), "wheel")
    if consistent_count == len(wheels):
        return f"All {total} are consistent with their specification.", "None failed."
    if unspecified_count == len(wheels):
        return f"{total} were measured.", "Nothing was specified, and none was found to be unevenly mixed."
    if failed_names:
        names = ", ".join(failed_names)
        headline = (
            f"{len(failed_names):,} of {total} failed{f': {names}' if len(names) <= MAX_NAME_LIST_LENGTH else ''}."
        )
    elif undecided_count:
        headline = f"{undecided_count:,} of {total} could not be decided."
        undecided_count = 0
    else:
        headline = f"None of {total} failed."
    parts = [
        f"{count:,} {'is' if count == 1 else 'are'} {state}"
        for count, state in (
            (consistent_count, "consistent with the specification"),
            (undecided_count, "not decided"),
            (unspecified_count, "without a specification"),
        )
        if count
    ]
    return headline, f"{', '.join(parts)}." if parts else ""


def collect_failures(wheels: Sequence[WheelText]) -> list[Finding]:
    """Return each failed verdict, in the order of the wheels."""
    return [
        Finding(
            wheels=[wheel],
            subject=subject,
            outcome=verdict.outcome,
            reason=verdict.reason,
            warnings=wheel.verdict_warnings[subject],
        )
        for wheel in wheels
        for subject, verdict in wheel.verdicts.items()
        if verdict.is_failed
    ]


def collect_open_findings(wheels: Sequence[WheelText]) -> list[Finding]:
    """Return the reasons why wheels are not decided. Wheels with the same reason share one entry."""
    wheels_by_reason = defaultdict(list)
    for wheel in (wheel for wheel in wheels if wheel.is_undecided):
        if wheel.rejection_reason:
            wheels_by_reason["", Outcome.NO_VERDICT, wheel.rejection_reason, ""].append(wheel)
            continue
        for subject, verdict in wheel.verdicts.items():
            if subject != "mixing" and verdict.outcome is not Outcome.CONSISTENT:
                key = (subject, verdict.outcome, verdict.reason, wheel.verdict_warnings[subject])
                wheels_by_reason[key].append(wheel)
    return [
        Finding(wheels=affected_wheels, subject=subject, outcome=outcome, reason=reason, warnings=warnings)
        for (subject, outcome, reason, warnings), affected_wheels in wheels_by_reason.items()
    ]


def group_by_batch(wheels: Sequence[WheelText]) -> dict[str, list[WheelText]]:
    """Return the wheels by batch, in natural order. Those without a batch come last, under an empty name."""
    wheels_by_batch = defaultdict(list)
    for wheel in wheels:
        wheels_by_batch[wheel.config.certificate.batch or ""].append(wheel)
    names = sorted(wheels_by_batch, key=lambda name: (not name, natural_sort_key(name)))
    return {name: wheels_by_batch[name] for name in names}


def summarize_batches(wheels: Sequence[WheelText]) -> list[BatchSummary]:
    return [
        BatchSummary(
            name=name,
            wheels=batch,
            consistent_count=sum(wheel.outcome is Outcome.CONSISTENT for wheel in batch),
            undecided_count=sum(wheel.is_undecided for wheel in batch),
            failed_wheels=[wheel for wheel in batch if wheel.is_failed],
        )
        for name, batch in group_by_batch(wheels).items()
    ]
