"""The Python API: one function per job, and `run_job`, which the commands call with their configs.

Each function imports its pipeline when it is called, so that no job loads the libraries of another. Annotations name
the result classes through the lazy `dgwseg` package for the same reason.
"""

from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import fields, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

import dgwseg
from dgwseg.config.data import DataConfig, DataSource, LabelingMode
from dgwseg.config.jobs import (
    AuditConfig,
    CheckConfig,
    EvaluateConfig,
    InferenceOptions,
    MeasureConfig,
    PredictConfig,
    SimulateConfig,
    TrainConfig,
    WearConfig,
)
from dgwseg.config.labels import LabelRules
from dgwseg.config.measurement import Certificate, MeasurementConfig, Spec
from dgwseg.config.network import PRETRAINED
from dgwseg.config.pretraining import PretrainingConfig
from dgwseg.config.search import SearchConfig
from dgwseg.config.synth import SynthSettings, WearSimulationConfig
from dgwseg.config.tracking import TrackingConfig
from dgwseg.config.training import Recipe
from dgwseg.data.inventory import InputInventory
from dgwseg.exceptions import InputError, validate_setting

type PathInput = str | Path
type Array = NDArray[np.generic]
type ImageInput = PathInput | Array | Sequence[Array]
"""A file or directory, as the commands take it, or arrays."""
type PixelSizeInput = float | Sequence[float] | Array
"""The width of a pixel in µm: one for all images or, for arrays, one per array."""
type ExtraFormat = Literal["previews", "probabilities", "geojson", "rois"]

DEFAULT_EXTRA_FORMATS: tuple[ExtraFormat, ...] = ("previews",)
ARRAY_PLACEHOLDER = "given from Python"
"""The value of `data.images` and `data.masks` in the config.yaml of a run that was trained on arrays."""


class DataOptions(TypedDict, total=False):
    """The keyword arguments that say how to read images and labels. `DataSource` describes them."""

    table: PathInput | None
    wheels: str | Sequence[str] | Array | None
    grit_classes: str | int | Collection[str | int] | None
    mask_values: Literal["auto", "ids", "patches", "binary", "inverted", "void"]
    classify: bool
    skip_unlabelled: bool
    simulated: bool
    wheel_level: int | None
    exclude: str | Sequence[str] | None
    skip_shapes: bool
    mixed_pixel_sizes: bool
    specimen: Literal["auto", "detected", "whole"]
    pixel_size_from: Literal["auto", "metadata", "scale_bar"]


class CalibratedDataOptions(DataOptions, total=False):
    pixel_size_um: PixelSizeInput | None


class SpecDict(TypedDict, total=False):
    """The fields of `Spec`."""

    grade: str | None
    concentration: float | None
    tolerance_percent: float
    size_min_um: float | None
    size_max_um: float | None


class CertificateDict(TypedDict, total=False):
    """The fields of `Certificate`."""

    order: str | None
    batch: str | None
    operator: str | None
    logo: str | None


def check(
    images: ImageInput | None = None,
    masks: ImageInput | None = None,
    out: PathInput | None = None,
    *,
    val_fraction: float = DataConfig.val_fraction,
    split_seed: int = DataConfig.split_seed,
    labelled: LabelingMode = "auto",
    heights: PathInput | None = None,
    height_unit: str | None = None,
    **options: Unpack[CalibratedDataOptions],
) -> dgwseg.DatasetSummary:
    """Return what dgwseg-check finds, with the errors in `.problems` and the warnings in `.notes`.

    With `out`, the tables and the contact sheet are written there.
    """
    from dgwseg.pipelines.check import check_dataset

    data = DataConfig(val_fraction=val_fraction, split_seed=split_seed, labelled=labelled)
    return check_dataset(
        _build_source(images, masks, options),
        _to_optional_path(out),
        val_fraction=data.val_fraction,
        split_seed=data.split_seed,
        labelled=data.labelled,
        heights=heights,
        height_unit=height_unit,
    )


def train(
    images: ImageInput,
    masks: ImageInput | None,
    out: PathInput,
    recipe: Recipe | None = None,
    val_fraction: float = DataConfig.val_fraction,
    *,
    folds: int | None = None,
    split_seed: int = DataConfig.split_seed,
    labelled: LabelingMode = "auto",
    sam_weights: PathInput | None = None,
    report: bool = False,
    tracking: TrackingConfig | bool = False,
    **options: Unpack[CalibratedDataOptions],
) -> dgwseg.Segmenter:
    """Train in the directory `out`, or resume there, and return the model.

    `report` writes report.html, its figures and config.yaml, as dgwseg-train does. `tracking` does too, and logs the
    run to MLflow: True uses the default `TrackingConfig`.
    """
    from dgwseg.pipelines.splits import load_source_samples
    from dgwseg.pipelines.train import run_training

    source = _build_source(_unstack(images), _unstack(masks), options)
    data = _build_data_config(source, val_fraction, split_seed, labelled)
    config = replace(_build_train_config(recipe, data, out, sam_weights, tracking), folds=folds)
    config.classify |= source.rules.classify
    inventory = InputInventory()
    samples = load_source_samples(source.with_classes(config.classify), Path(out), inventory)
    run_training(config, samples, report=report or config.tracking.enabled, inventory=inventory)
    return dgwseg.load_model(out, config.device)


def run_sweep(
    images: ImageInput,
    masks: ImageInput | None,
    out: PathInput,
    recipe: Recipe | None = None,
    search: SearchConfig | None = None,
    *,
    val_fraction: float = DataConfig.val_fraction,
    split_seed: int = DataConfig.split_seed,
    labelled: LabelingMode = "auto",
    sam_weights: PathInput | None = None,
    tracking: TrackingConfig | bool = False,
    **options: Unpack[CalibratedDataOptions],
) -> dgwseg.SweepResult:
    """Search `search.space` around `recipe` in the directory `out`, or resume there, and return the result.

    The trials run one at a time in this process. An empty space is that of `search=default`. `load_model(out)` opens
    the selected model. `tracking` is as for `train`.
    """
    from dgwseg.pipelines.splits import load_source_samples
    from dgwseg.pipelines.sweep import run_local_sweep

    source = _build_source(_unstack(images), _unstack(masks), options)
    data = _build_data_config(source, val_fraction, split_seed, labelled)
    config = _build_train_config(recipe, data, out, sam_weights, tracking)
    config = replace(config, search=deepcopy(search) or SearchConfig())
    config.classify |= source.rules.classify
    inventory = InputInventory()
    samples = load_source_samples(source.with_classes(config.classify), Path(out), inventory)
    return run_local_sweep(config, samples, inventory=inventory)


def evaluate(
    model: dgwseg.Segmenter,
    images: ImageInput,
    masks: ImageInput | None = None,
    out: PathInput | None = None,
    *,
    labelled: LabelingMode = "auto",
    **options: Unpack[CalibratedDataOptions],
) -> dict[str, Any]:
    """Return what dgwseg-evaluate writes to metrics.json, with the rows of inputs.csv under `inputs`."""
    from dgwseg.pipelines.evaluate import evaluate_model

    source = _build_source(_unstack(images), _unstack(masks), options)
    return evaluate_model(model, source, _to_optional_path(out), labelled)


def predict(
    model: dgwseg.Segmenter,
    images: PathInput,
    out: PathInput,
    extras: Collection[ExtraFormat] = DEFAULT_EXTRA_FORMATS,
    **options: Unpack[CalibratedDataOptions],
) -> dgwseg.PredictionResult:
    """Segment the files in `images` into `out`, as dgwseg-predict does, with the formats `extras` besides masks.

    Raises `InputError` at the end if an image could not be segmented.
    """
    from dgwseg.pipelines.predict import predict_images
    from dgwseg.pipelines.prediction_store import SUFFIXES

    validate_setting(
        isinstance(images, str | Path), "images", type(images).__name__, "a path. For an array, call model.predict"
    )
    validate_setting(set(extras) <= SUFFIXES.keys(), "extras", extras, f"a list of {', '.join(SUFFIXES)}")
    result = predict_images(model, _build_source(images, None, options), Path(out), extras)
    result.raise_on_errors()
    return result


def measure(
    masks: ImageInput | None = None,
    pixel_size_um: PixelSizeInput | None = None,
    surface: str = "unknown",
    *,
    images: ImageInput | None = None,
    model: dgwseg.Segmenter | None = None,
    out: PathInput | None = None,
    region: ImageInput | None = None,
    spec: Spec | SpecDict | None = None,
    shape: str = "unknown",
    card: dgwseg.ModelCard | None = None,
    reference: str | None = None,
    certificate: Certificate | CertificateDict | None = None,
    project_images: bool | None = None,
    geometry: str = "flat",
    tool_diameter_um: float | None = None,
    audit: PathInput | None = None,
    heights: PathInput | None = None,
    height_unit: str | None = None,
    **options: Unpack[DataOptions],
) -> dgwseg.Measurement:
    """Return the measurement of `masks`, or of the grits that `model` finds in `images`.

    With `out`, the tables, the report and the certificate are written there. `region` is as for dgwseg-measure, or
    arrays that are true on the specimen. `spec` is, for example, {"grade": "D126", "concentration": 100}.

    The arrays from `model.predict` record their model. For other arrays that a model predicted, pass its `card`, so
    that the confidence intervals include its errors.
    """
    from dgwseg.annotations.provenance import ModelRecord, Provenance
    from dgwseg.pipelines.measure import measure_wheels

    if heights is None or model or masks is not None or images is not None:
        model = _select_model(model, masks, images)
    if card and model:
        raise InputError("card= has no effect with model=, which has its own card. Give one of the two.")
    config = MeasurementConfig(
        surface=surface,
        shape=shape,
        geometry=geometry,
        tool_diameter_um=tool_diameter_um,
        spec=spec if isinstance(spec, Spec) else Spec(**spec or {}),
        certificate=certificate if isinstance(certificate, Certificate) else Certificate(**certificate or {}),
    )
    default_provenance = None
    if card:
        model_record = ModelRecord("model", card.simulated, card.scores, card.errors, id=card.id)
        default_provenance = Provenance(model=model_record, not_specimen={}, scale=card.scale)
    return measure_wheels(
        _build_source(images, masks, {**options, "pixel_size_um": pixel_size_um}),
        config,
        region=region,
        segmenter=model,
        output_directory=_to_optional_path(out),
        default_provenance=default_provenance,
        reference=reference,
        project_images=project_images,
        audit=audit,
        heights=heights,
        height_unit=height_unit,
    )


def audit(
    images: ImageInput,
    out: PathInput,
    *,
    model: dgwseg.Segmenter | None = None,
    masks: ImageInput | None = None,
    frame_count: int | None = None,
    frame_size: int | None = None,
    seed: int | None = None,
    reviewer: str | None = None,
    surface: str = "unknown",
    spec: Spec | SpecDict | None = None,
    shape: str = "unknown",
    region: ImageInput | None = None,
    project_images: bool | None = None,
    geometry: str = "flat",
    tool_diameter_um: float | None = None,
    **options: Unpack[CalibratedDataOptions],
) -> dgwseg.AuditResult:
    """Draw the counting frames of an audit in `out`, or resume it, as dgwseg-audit does with serve=false.

    `masks` hold the true outlines of the grits that touch the frames. Pass `out` to `measure` as `audit`.
    `run_audit_app` opens the page instead.
    """
    from dgwseg.pipelines.audit import run_audit

    config = MeasurementConfig(
        surface=surface,
        shape=shape,
        geometry=geometry,
        tool_diameter_um=tool_diameter_um,
        spec=spec if isinstance(spec, Spec) else Spec(**spec or {}),
    )
    return run_audit(
        _build_source(images, masks, options),
        config,
        model or dgwseg.load_model(),
        Path(out),
        region=region,
        project_images=project_images,
        frame_count=frame_count,
        frame_size=frame_size,
        seed=seed,
        reviewer=reviewer,
    )


def track_wear(
    masks: PathInput | None = None,
    *,
    images: PathInput | None = None,
    model: dgwseg.Segmenter | None = None,
    out: PathInput | None = None,
    stages: Sequence[str] | None = None,
    work: str | None = None,
    region: PathInput | None = None,
    project_images: bool | None = None,
    geometry: str = "flat",
    tool_diameter_um: float | None = None,
    heights: PathInput | None = None,
    height_unit: str | None = None,
    **options: Unpack[CalibratedDataOptions],
) -> dict[str, Any]:
    """Track the grits in `masks`, or those that `model` finds in `images`, and return the content of summary.json.

    `stages` names the stages' directories from first to last. It and the other keywords are as for dgwseg-wear.
    """
    from dgwseg.pipelines.wear import run_wear_analysis

    has_only_heights = heights is not None and masks is None and images is None and model is None
    return run_wear_analysis(
        _build_source(images, masks, options),
        None if has_only_heights else _select_model(model, masks, images),
        _to_optional_path(out),
        stages,
        work=work,
        region=region,
        project_images=project_images,
        geometry=geometry,
        tool_diameter_um=tool_diameter_um,
        heights=heights,
        height_unit=height_unit,
    )


def simulate(
    out: PathInput, settings: SynthSettings | None = None, wear: WearSimulationConfig | None = None
) -> dict[str, Any]:
    """Write simulated images and masks to `out`, as dgwseg-synth does, and return the content of truth.json."""
    from dgwseg.pipelines.simulate import write_simulation

    return write_simulation(settings or SynthSettings(), Path(out), wear or WearSimulationConfig())


@overload
def run_job(config: CheckConfig) -> dgwseg.DatasetSummary: ...
@overload
def run_job(config: PredictConfig) -> dgwseg.PredictionResult: ...
@overload
def run_job(config: AuditConfig) -> dgwseg.AuditResult: ...
@overload
def run_job(config: MeasureConfig) -> dgwseg.Measurement: ...
@overload
def run_job(config: TrainConfig | EvaluateConfig | WearConfig | SimulateConfig) -> dict[str, Any]: ...
def run_job(
    config: CheckConfig
    | PredictConfig
    | AuditConfig
    | MeasureConfig
    | TrainConfig
    | EvaluateConfig
    | WearConfig
    | SimulateConfig,
) -> dgwseg.DatasetSummary | dgwseg.PredictionResult | dgwseg.AuditResult | dgwseg.Measurement | dict[str, Any]:
    """Run the job of `config` with the same defaults and outputs as its command, and return its result.

    The result is that of the job's function, except that training returns the content of metrics.json. Errors that
    concern single images do not raise: they are in `.problems` for checking and prediction, and under `refused` for
    wear.
    """
    match config:
        case CheckConfig(data=data):
            from dgwseg.pipelines.check import check_dataset

            return check_dataset(
                data.to_source().with_classes(config.classify),
                Path(config.out),
                val_fraction=data.val_fraction,
                split_seed=data.split_seed,
                labelled=data.labelled,
                heights=config.heights,
                height_unit=config.height_unit,
            )
        case TrainConfig(pretraining=PretrainingConfig() as pretraining):
            from dgwseg.pipelines.pretrain import run_pretraining

            return {"model": str(run_pretraining(config, pretraining))}
        case TrainConfig():
            from dgwseg.pipelines.train import run_training

            return run_training(config)
        case EvaluateConfig(data=data):
            from dgwseg.pipelines.evaluate import evaluate_model

            return evaluate_model(
                _load_job_model(config.model, config),
                data.to_source().with_classes(config.classify),
                Path(config.out),
                data.labelled,
            )
        case PredictConfig():
            from dgwseg.pipelines.predict import predict_images

            source = config.to_source()
            model = _load_job_model(config.model, config)
            return predict_images(model, source, Path(config.out), config.get_extra_formats())
        case AuditConfig():
            from dgwseg.pipelines.audit import run_audit

            source = config.to_source()
            model = _load_job_model(config.model, config)
            return run_audit(
                source, config.to_measurement_config(), model, Path(config.out), **config.get_audit_options()
            )
        case MeasureConfig():
            from dgwseg.pipelines.measure import measure_wheels

            return measure_wheels(
                config.to_source(),
                config.to_measurement_config(),
                region=config.region,
                segmenter=_load_job_model(config.model or PRETRAINED, config)
                if config.input and not config.masks
                else None,
                output_directory=Path(config.out),
                reference=config.reference,
                project_images=config.project_images,
                audit=config.audit,
                heights=config.heights,
                height_unit=config.height_unit,
            )
        case WearConfig():
            from dgwseg.pipelines.wear import run_wear_analysis

            return run_wear_analysis(
                config.to_source(),
                _load_job_model(config.model or PRETRAINED, config) if config.input and not config.masks else None,
                Path(config.out),
                config.stages,
                work=config.work,
                region=config.region,
                project_images=config.project_images,
                geometry=config.geometry,
                tool_diameter_um=config.tool_diameter_um,
                heights=config.heights,
                height_unit=config.height_unit,
            )
        case SimulateConfig():
            return simulate(config.out, config, config.wear)
    raise InputError(
        f"Invalid config of type {type(config).__name__}: expected CheckConfig, TrainConfig, EvaluateConfig, "
        "PredictConfig, AuditConfig, MeasureConfig, WearConfig or SimulateConfig."
    )


def _load_job_model(path: str, options: InferenceOptions) -> dgwseg.Segmenter:
    return dgwseg.load_model(path, options.device, options.precision, options.flips, options.scale)


def _select_model(
    model: dgwseg.Segmenter | None, masks: ImageInput | None, images: ImageInput | None
) -> dgwseg.Segmenter | None:
    """Return the model that finds the grits, by default the packaged one, or None if `masks` hold them."""
    if (masks is not None and model) or (masks is None and images is None):
        raise InputError("Give masks, or else images= and optionally model=.")
    return None if masks is not None else model or dgwseg.load_model()


def _build_source(images: ImageInput | None, masks: ImageInput | None, options: CalibratedDataOptions) -> DataSource:
    """Return the `DataSource` of these arguments. NumPy values among `options` become built-in types."""
    keywords: dict[str, Any] = {}
    for key, value in options.items():
        if key not in CalibratedDataOptions.__optional_keys__:
            choices = ", ".join(sorted(CalibratedDataOptions.__optional_keys__))
            raise TypeError(f"Unexpected keyword argument '{key}'. The data options are: {choices}.")
        keywords[key] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    rules = LabelRules(
        keywords.pop("grit_classes", None),
        keywords.pop("mask_values", "auto"),
        classify=keywords.pop("classify", False),
    )
    return DataSource(images, masks, rules=rules, **keywords)


def _build_data_config(source: DataSource, val_fraction: float, split_seed: int, labelled: LabelingMode) -> DataConfig:
    """Return the `data.*` settings that a run on `source` records. The samples are loaded from `source` itself."""
    return DataConfig(
        images=_describe_input(source.images) or ARRAY_PLACEHOLDER,
        masks=_describe_input(source.masks),
        table=_describe_input(source.table),
        pixel_size_um=source.pixel_size_um if isinstance(source.pixel_size_um, int | float) else None,
        val_fraction=val_fraction,
        split_seed=split_seed,
        grit_classes=sorted(source.rules.classes) or None,
        mask_values=source.rules.mask_values,
        skip_unlabelled=source.skip_unlabelled,
        labelled=labelled,
        wheel_level=source.wheel_level,
        exclude=source.exclude_patterns or None,
        skip_shapes=source.skip_shapes,
        mixed_pixel_sizes=source.mixed_pixel_sizes,
        specimen=source.specimen,
        pixel_size_from=source.pixel_size_from,
    )


def _describe_input(value: ImageInput | None) -> str | None:
    if value is None:
        return None
    return fspath(value) if isinstance(value, str | PathLike) else ARRAY_PLACEHOLDER


def _build_train_config(
    recipe: Recipe | None,
    data: DataConfig,
    out: PathInput,
    sam_weights: PathInput | None,
    tracking: TrackingConfig | bool,
) -> TrainConfig:
    recipe = deepcopy(recipe) or Recipe()
    return TrainConfig(
        **{recipe_field.name: getattr(recipe, recipe_field.name) for recipe_field in fields(Recipe)},
        out=str(out),
        sam_weights=str(sam_weights) if sam_weights else None,
        data=data,
        tracking=tracking if isinstance(tracking, TrackingConfig) else TrackingConfig(enabled=bool(tracking)),
    )


def _unstack(arrays: ImageInput | None) -> ImageInput | None:
    """Return a single array as the list of its slices. Training and evaluation take one array as a stack of images."""
    return list(arrays) if isinstance(arrays, np.ndarray) else arrays


def _to_optional_path(path: PathInput | None) -> Path | None:
    return Path(path) if path else None
