"""Learning the grits' classes and wear flats while the user labels them. A fit takes about a second."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dgwseg.annotations.class_names import parse_class_name
from dgwseg.classification.classifier import GritClassifier
from dgwseg.classification.learner import MIN_FLAT_GRITS, ClassLearner
from dgwseg.data.dataset import DatasetMode
from dgwseg.data.opening import open_dataset
from dgwseg.data.reading import iter_samples
from dgwseg.inference.segmenter import Segmenter, load_model
from dgwseg.labeling_app.label_store import LabelStore
from dgwseg.labeling_app.messages import describe_error
from dgwseg.storage.files import copy_files

MIN_GRITS_FOR_ACCURACY = 20
"""With fewer classified grits, the cross-validated accuracy is too noisy to show."""


@dataclass(frozen=True, kw_only=True)
class MeasuringModel:
    """The best finished network, with the classifier of the current labels."""

    segmenter: Segmenter
    class_signature: int
    """0 if the labels have no classes to learn, in which case the segmenter keeps any classifier of its own."""
    get_classifier: Callable[[], GritClassifier | None]

    @property
    def id(self) -> str:
        return f"{self.segmenter.card.id}/{self.class_signature:x}"

    def save(self, run_directory: Path) -> Segmenter:
        """Write the model to `run_directory`/model, and return it as loaded from there."""
        assert self.segmenter.directory is not None
        copy_files(self.segmenter.directory, run_directory / "model")
        if classifier := self.get_classifier():
            classifier.save(run_directory / "model")
        return replace(load_model(run_directory), name=self.segmenter.name)


class ClassLearning:
    """Fits a classifier on one thread whenever `poll` finds that the classes or flats have changed."""

    def __init__(self, labels: LabelStore, on_change: Callable[[], None]) -> None:
        self.classifier: GritClassifier | None = None
        """That of the last finished fit."""
        self._labels = labels
        self._on_change = on_change
        self._learner = ClassLearner()
        self._executor = ThreadPoolExecutor(1, "classes")
        self._lock = threading.Lock()
        self._signature: int | None = None
        self._fit: Future[GritClassifier | None] = Future()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def poll(self) -> Future[GritClassifier | None]:
        """Return the fit of the current labels. A new one takes the place of one that has not started."""
        with self._lock:
            if (signature := self._compute_signature()) != self._signature:
                self._signature = signature
                self._fit = self._executor.submit(self._fit_classifier, signature)
            return self._fit

    def combine_with(self, segmenter: Segmenter) -> MeasuringModel:
        return MeasuringModel(
            segmenter=segmenter, class_signature=self._compute_signature(), get_classifier=lambda: self.poll().result()
        )

    def describe_state(self) -> dict[str, Any] | None:
        fit = self._fit
        if not self._signature:
            return None
        if not fit.done():
            return {"state": "busy", "text": "Learning the classes…"}
        if error := fit.exception():
            return {"state": "error", "text": describe_error(error)}
        if not (classifier := fit.result()):
            return None
        validation = classifier.validation
        sentences = ["Dashed outlines show the predicted classes."] if classifier.names else []
        if sum(map(sum, validation.get("confusion", ()))) >= MIN_GRITS_FOR_ACCURACY:
            sentences.append(f"{validation['accuracy']:.0%} are right on labels that were held back.")
        if classifier.flat_detector:
            sentences.append("Wear flats are proposed.")
        return {"state": "ok", "text": " ".join(sentences)}

    def _compute_signature(self) -> int:
        summaries = list(self._labels.summaries.values())
        class_names = {name for summary in summaries for name in summary.class_counts}
        has_classes = len(class_names) > 1 or not all(parse_class_name(name)[1] for name in class_names)
        if not has_classes and sum(summary.flat_count for summary in summaries) < MIN_FLAT_GRITS:
            return 0
        return 1 + sum(summary.class_signature for summary in summaries)

    def _fit_classifier(self, signature: int) -> GritClassifier | None:
        if signature != self._signature:  # superseded while it was queued
            return self.classifier
        classifier = None
        if signature:
            dataset = open_dataset(self._labels.project.source, DatasetMode.LABELS)
            summaries = self._labels.summaries
            names = {name for name, summary in summaries.items() if summary.class_counts or summary.flat_count}
            samples = list(iter_samples(dataset, [record for record in dataset.records if record.name in names]))
            dataset.diagnostics.raise_on_errors("Cannot read the classes:")
            classifier = self._learner.fit(samples)
        self.classifier = classifier
        self._on_change()
        return classifier
