"""Repeated audits of given predictions, reviewed from the true labels."""

from collections import Counter, defaultdict

import numpy as np
from skimage.draw import disk

from dgwseg.auditing.frames import shuffle_frames, tile_wheels
from dgwseg.auditing.outline import OutlineIndex
from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.metrology.audit_intervals import AuditProgress
from dgwseg.metrology.grit_pool import get_diameters_by_number
from dgwseg.metrology.image_measurement import MeasurementSource, measure_image
from dgwseg.metrology.image_pool import ImagePool
from dgwseg.metrology.wheel_audit import AuditRecord, LotAudit, WheelAudit

FIGURES = ("density", "area fraction", "D50")


def generate_labels(seed, *, miss_rate=0.0, speck_rate=0.0, radius_factor=1.0, side_length=288):
    """Return discs in 60% of the cells of a 24 px grid. The keywords add a model's errors to the discs of `seed`."""
    rng = np.random.default_rng(seed)
    labels = np.zeros((side_length, side_length), np.int32)
    label = 0
    for corner in np.mgrid[0:side_length:24, 0:side_length:24].reshape(2, -1).T:
        presence, detection, speck = rng.random(3)
        center = corner + 12 + rng.uniform(-2, 2, 2)
        radius = rng.uniform(4, 9)
        if presence < 0.6 and detection >= miss_rate:
            labels[disk(center, radius * radius_factor, shape=labels.shape)] = label = label + 1
        if speck < speck_rate:
            labels[disk(corner + 2, 1.8, shape=labels.shape)] = label = label + 1
    return labels


def create_trials(image_count=6, **errors):
    """Return trials of one wheel of generated images, whose predictions have the `errors` of `generate_labels`."""
    seeds = range(image_count)
    return AuditTrials([generate_labels(seed) for seed in seeds], [generate_labels(seed, **errors) for seed in seeds])


def estimate_figures(measurements):
    pool = ImagePool(measurements)
    (median,) = pool.estimate_quantiles(pool.diameters, pool.edge_weights, [0.5])
    return pool.estimate_density(), pool.estimate_area_fraction(), median


class AuditTrials:
    """`truths` and `predictions` are label images, and `wheels` has the wheel of each."""

    def __init__(self, truths, predictions, wheels=None, pixel_size_um=None):
        wheels = wheels or ["wheel"] * len(truths)
        self.images = {}
        self.true_outlines = {}
        self.true_measurements = defaultdict(list)
        self.measurements = defaultdict(list)
        for index, (truth, prediction, wheel) in enumerate(zip(truths, predictions, wheels, strict=True)):
            source = MeasurementSource(name=str(index), wheel=wheel, pixel_size_um=pixel_size_um)
            is_ignored = (truth < 0) | (prediction < 0)
            true_labels, labels = (np.where(is_ignored, -1, array).astype(np.int32) for array in (truth, prediction))
            self.images[source.name] = PredictedImage(measurement=measure_image(source, labels), labels=labels)
            self.true_outlines[source.name] = OutlineIndex(true_labels, None)
            self.true_measurements[wheel].append(measure_image(source, true_labels))
            self.measurements[wheel].append(self.images[source.name].measurement)
        self.true_figures = {wheel: estimate_figures(images) for wheel, images in self.true_measurements.items()}
        self.model_figures = {wheel: estimate_figures(images) for wheel, images in self.measurements.items()}
        self.frames_by_wheel = tile_wheels(list(self.images.values()))
        self.frame_counts = Counter(frame.image_name for frames in self.frames_by_wheel for frame in frames)
        self.comparisons = {}

    def draw_frames(self, seed):
        return shuffle_frames(self.frames_by_wheel, np.random.default_rng(seed))

    def review_frames(self, frames, planned_count=16, **record_fields):
        """Return the audit in which `frames` have been reviewed."""
        comparisons = defaultdict(list)
        for frame in frames:
            if frame not in self.comparisons:
                outlines = self.true_outlines[frame.image_name].find_outlines(frame.box)
                self.comparisons[frame] = self.images[frame.image_name].compare_frame(frame.box, outlines)
            comparisons[frame.image_name].append(self.comparisons[frame])
        progress = AuditProgress(
            reviewed_count=len(frames), planned_count=planned_count, population_count=self.frame_counts.total()
        )
        images = [
            image.to_audited_image(self.frame_counts[name], comparisons[name]) for name, image in self.images.items()
        ]
        return LotAudit(images, AuditRecord(progress=progress, **record_fields))

    def correct_figures(self, lot, wheel="wheel"):
        """Return the corrected FIGURES."""
        audit = WheelAudit(lot=lot, wheel=wheel)
        density, area_fraction, median = self.model_figures[wheel]
        return (
            audit.correct_density(density),
            audit.correct_area_fraction(area_fraction),
            audit.correct_quantile(median, get_diameters_by_number, 0.5),
        )

    def score_audit(self, frames, planned_count=16, wheel="wheel"):
        """Return for each of FIGURES the relative error, audit margin and whole margin, and whether that covers."""
        lot = self.review_frames(frames, planned_count)
        return np.array(
            [
                (
                    estimate.value / truth.value - 1,
                    estimate.audit_margin / truth.value,
                    estimate.half_width / truth.value,
                    estimate.low <= truth.value <= estimate.high,
                )
                for estimate, truth in zip(self.correct_figures(lot, wheel), self.true_figures[wheel], strict=True)
            ]
        )
