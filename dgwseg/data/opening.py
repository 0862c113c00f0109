"""Building a `Dataset` from paths or arrays. Every job opens its input through `open_dataset`."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgwseg.annotations.provenance import ACCEPTED_LABELS_DIRECTORY, Provenance, read_provenance
from dgwseg.config.data import DataSource
from dgwseg.data.dataset import DEFAULT_WHEEL_NAME, Dataset, DatasetMode, DatasetRecord
from dgwseg.data.diagnostics import Diagnostics
from dgwseg.data.directory_levels import STRUCTURAL_DIRECTORY, describe_levels, infer_metadata, infer_wheel_level
from dgwseg.data.file_names import get_bare_name
from dgwseg.data.inventory import STOPPED_BY_ERROR, Role
from dgwseg.data.metadata import ImageMetadata
from dgwseg.data.metadata_table.matching import MetadataTable, match_table
from dgwseg.data.metadata_table.rows import TableRow
from dgwseg.data.pairing import Pairing, find_images, find_labels, pair_files
from dgwseg.exceptions import InputError
from dgwseg.text import format_list, normalize_name

MAX_SPLITTABLE_WHEEL_COUNT = 3
"""With at most this many wheel directories, a wheel may be in both the training and the validation subset."""


def open_dataset(source: DataSource, mode: DatasetMode) -> Dataset:
    """Return the records of `source` that `mode` requires.

    Errors that concern single files are collected in `Dataset.diagnostics`, and are not raised.
    """
    if source.images is None and (mode is not DatasetMode.MASKS or source.masks is None):
        raise InputError(
            f"Missing {source.rules.prefix}images=: expected the directory of the images. See --help for examples."
        )
    source = replace(source, is_for_scoring=mode is DatasetMode.LABELS)
    inputs = [value for value in (source.images, source.masks) if value is not None]
    path_count = sum(isinstance(value, str | Path) for value in inputs)
    if path_count == 0:
        return _open_arrays(source, mode)
    if path_count < len(inputs) or isinstance(source.pixel_size_um, list | tuple):
        raise InputError(
            "Expected images and masks both as paths, or both as arrays. For files, set one pixel size for each "
            "image in table=."
        )
    root = Path(inputs[0])
    return open_paired_files(source, mode, root, _find_files(source, mode, root))


def broadcast_argument(name: str, value: Any, count: int, item_name: str = "mask") -> list[Any]:
    """Return `count` values: the elements of a list or tuple, or else `value` repeated."""
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} entries for {count} {item_name}s: expected one for each.")
    return list(value)


def _open_arrays(source: DataSource, mode: DatasetMode) -> Dataset:
    if mode is DatasetMode.MASKS:
        arrays = source.masks
        item_name = "mask"
        role = Role.LABELS
    else:
        arrays = source.images
        item_name = "image"
        role = Role.IMAGE
    count = len(arrays) if isinstance(arrays, list | tuple) else 1
    if not count or (mode is DatasetMode.LABELS and source.masks is None):
        raise InputError("The list of images or masks is empty: expected at least one of each.")
    images = broadcast_argument("images", source.images, count, item_name)
    masks = broadcast_argument("masks", source.masks, count, item_name)
    wheels = broadcast_argument("wheels", source.wheels, count, item_name)
    pixel_sizes_um = broadcast_argument("pixel_size_um", source.pixel_size_um, count, item_name)

    diagnostics = Diagnostics()
    records = []
    for index in range(count):
        metadata = ImageMetadata(
            name=f"{item_name} {index}",
            wheel=None if wheels[index] is None else str(wheels[index]),
            pixel_size_um=pixel_sizes_um[index],
        )
        records.append(DatasetRecord(metadata=metadata, image=images[index], labels=masks[index]))
        diagnostics.inventory.record(metadata.name, role)
    return Dataset(source=source, mode=mode, records=records, diagnostics=diagnostics)


def open_paired_files(source: DataSource, mode: DatasetMode, root: Path, pairing: Pairing) -> Dataset:
    """Return the records of the files in `pairing`, which lie below `root`, with their wheels and table rows."""
    prefix = source.rules.prefix
    diagnostics = Diagnostics(errors=pairing.errors, inventory=pairing.inventory)
    provenances = {name: read_provenance(path) for name, path in pairing.labels.items()}
    if mode is DatasetMode.IMAGES:
        names = list(pairing.images)
    else:
        names = _select_labelled_names(source, mode, pairing, provenances, diagnostics)
    all_names = list(names)
    if mode is DatasetMode.MASKS:
        all_names += [name for name in pairing.images if name not in pairing.labels]

    wheel_level = infer_wheel_level(all_names) if source.wheel_level is None else source.wheel_level
    default_wheel = _get_default_wheel_name(root)
    table = MetadataTable()
    if source.table and names:
        optional_names = pairing.images.keys() - set(names)
        directories = infer_metadata([*names, *optional_names], wheel_level)
        if mode is not DatasetMode.MASKS:
            # The optional images are not part of the job, so they must not change the names of its wheels.
            directories |= infer_metadata(names, wheel_level)
        wheels = {name: source.wheels or value.row.wheel or default_wheel for name, value in directories.items()}
        table = _read_table(source.table, names, optional_names, wheels, diagnostics)
    table_rows = {name: table.rows.get(name, TableRow(wheel=source.wheels)) for name in all_names}
    all_records = list(_build_records(pairing, table_rows, provenances, wheel_level))
    records = all_records[: len(names)]

    grouping_errors = []
    if wheel_level is None and not all(row.wheel for row in table_rows.values()):
        grouping_errors.append(
            f"Cannot infer which directories of {root} are wheels. Set "
            f"{describe_levels(all_names, f'{prefix}wheel_level')}. Or name each image's wheel in {prefix}table=."
        )
    if not source.skip_unlabelled:
        grouping_errors += _find_unsupported_inputs(pairing, mode, prefix)
    for pattern in source.exclude_patterns:
        if pattern not in pairing.matched_patterns:
            diagnostics.warnings.append(f"{prefix}exclude={pattern} matches no file.")

    wheels_with_records = {record.metadata.wheel or default_wheel for record in records}
    dataset = Dataset(
        source=source,
        mode=mode,
        records=records,
        unlabelled_records=all_records[len(names) :],
        default_wheel=default_wheel,
        wheel_rows={wheel: [row] for wheel, row in table.wheels.items() if wheel not in wheels_with_records},
        pairing=pairing,
        grouping_errors=tuple(grouping_errors),
        diagnostics=diagnostics,
    )
    for record in records:
        dataset.mark_used(record)
    return dataset


def _find_files(source: DataSource, mode: DatasetMode, root: Path) -> Pairing:
    if mode is DatasetMode.IMAGES:
        return find_images(root, source.exclude_patterns)
    if source.images is None:
        return find_labels(root, source.exclude_patterns)
    masks = Path(source.masks) if source.masks else None
    return pair_files(root, masks, source.exclude_patterns, source.rules.prefix)


def _select_labelled_names(
    source: DataSource,
    mode: DatasetMode,
    pairing: Pairing,
    provenances: Mapping[str, Provenance | None],
    diagnostics: Diagnostics,
) -> list[str]:
    """Return the names of the records that the job can use. The others become errors or unused inputs.

    Except in the mode `MASKS`, unedited predictions are removed from `pairing.labels`.
    """
    prefix = source.rules.prefix
    accepts_predictions = mode is DatasetMode.MASKS
    labels_are_optional = mode is DatasetMode.OPTIONAL_LABELS
    unlabelled_images = [path for name, path in pairing.images.items() if name not in pairing.labels]
    unpaired_labels = [str(path) for path in pairing.unpaired_labels if not read_provenance(path)]
    pairing.mark_unused(unlabelled_images, "no labels")

    predicted_names = [name for name, provenance in provenances.items() if provenance and not accepts_predictions]
    for name in predicted_names:
        pairing.mark_unused([pairing.labels.pop(name)], "a prediction that nobody has edited")
        pairing.mark_unused([pairing.images[name]], "no labels but a prediction")
    if predicted_names:
        messages = diagnostics.warnings if pairing.labels or labels_are_optional else diagnostics.errors
        messages.append(
            f"{len(predicted_names)} of {len(provenances)} label files are a model's predictions that nobody has "
            f"edited, so {len(pairing.labels)} count as labels. Correct the predictions, or move the correct ones "
            f"into a subdirectory named {ACCEPTED_LABELS_DIRECTORY}."
        )

    if labels_are_optional and not (pairing.labels or source.masks or unpaired_labels):
        return list(pairing.images)
    if not provenances and not diagnostics.errors:
        location = f"in {source.masks}" if source.masks else f"beside it ({prefix}masks is not set)"
        diagnostics.errors.append(
            f"No image has labels {location}. The images are {format_list(list(map(str, unlabelled_images)), 3)}. "
            f"The label files are {format_list(unpaired_labels, 3) or 'none'}. "
            "Name each label file after its image, as in w1.tif and w1_mask.png or w1.geojson."
        )
    elif unlabelled_images and mode is not DatasetMode.MASKS and not source.skip_unlabelled:
        diagnostics.errors += [f"{path} has no labels." for path in unlabelled_images]
        diagnostics.errors[-1] += (
            f" Name a label file after each image, or skip these images with {prefix}skip_unlabelled=true."
        )
        diagnostics.errors += [f"{path} belongs to no image." for path in unpaired_labels]
    elif unpaired_labels and mode is DatasetMode.MASKS:
        diagnostics.errors.append(
            f"These label files belong to no image: {format_list(unpaired_labels)}. Name each after its image, or "
            f"exclude them with {prefix}exclude=PATTERN."
        )
    return list(pairing.labels)


def _read_table(
    path: str | Path,
    names: list[str],
    optional_names: Collection[str],
    default_wheels: dict[str, str],
    diagnostics: Diagnostics,
) -> MetadataTable:
    """Return the table at `path`, and enter it in the inventory. An invalid table gives an error and no rows."""
    try:
        table = match_table(Path(path), names, optional_names, default_wheels)
    except InputError as error:
        diagnostics.errors.append(str(error).replace("\n", "\n  "))
        diagnostics.inventory.record(path, Role.UNUSED, STOPPED_BY_ERROR)
        return MetadataTable()
    diagnostics.inventory.record(path, Role.TABLE)
    for part in table.unused_parts:
        diagnostics.inventory.record(path, Role.UNUSED, part.reason, part=part.location)
    diagnostics.warnings += table.warnings
    return table


def _build_records(
    pairing: Pairing,
    table_rows: Mapping[str, TableRow],
    provenances: Mapping[str, Provenance | None],
    wheel_level: int | None,
) -> Iterator[DatasetRecord]:
    """Yield a record for each of `table_rows`, with the row's empty cells filled from the directory names."""
    directories = infer_metadata(list(table_rows), wheel_level)
    directory_wheels = {value.row.wheel for value in directories.values()} - {None}
    for name, table_row in table_rows.items():
        cells = {column: value for column, value in vars(table_row).items() if value is not None}
        row = replace(directories[name].row, **cells)
        metadata = ImageMetadata(
            name=name,
            wheel=row.wheel,
            wheel_type=row.wheel_type,
            wheel_attributes=row.wheel_attributes,
            wheel_may_split=len(directory_wheels) <= MAX_SPLITTABLE_WHEEL_COUNT and not table_row.wheel,
            split=row.split,
            pixel_size_um=row.pixel_size_um,
            provenance=provenances.get(name),
        )
        yield DatasetRecord(
            metadata=metadata,
            image=pairing.images.get(name),
            labels=pairing.labels.get(name),
            unused_directories=() if table_row.wheel or wheel_level is None else directories[name].unused_directories,
        )


def _find_unsupported_inputs(pairing: Pairing, mode: DatasetMode, prefix: str) -> Iterator[str]:
    """Yield an error if images or labels exist only in an unsupported format, which leaves the dataset incomplete."""
    supported_files = {
        (path.parent, get_bare_name(path)) for path in (*pairing.images.values(), *pairing.labels.values())
    }
    supported_names = {name for _, name in supported_files}
    supported_directories = {directory for directory, _ in supported_files}

    def has_exported_image(path: Path) -> bool:
        # An export is in the directory of its original, unless the originals have a separate directory.
        name = get_bare_name(path.with_suffix(""))
        if path.parent in supported_directories:
            return (path.parent, name) in supported_files
        return name in supported_names

    def has_exported_labels(path: Path) -> bool:
        # A JSON file covers the whole dataset, so it is not named after an image.
        is_covered = path.suffix == ".json" or get_bare_name(path.with_suffix("")) in supported_names
        return bool(pairing.labels) and is_covered

    paths = [path for path in pairing.unsupported_images if not has_exported_image(path)]
    if mode is not DatasetMode.IMAGES:
        paths += [path for path in pairing.unsupported_labels if not has_exported_labels(path)]
    if paths:
        yield (
            f"These files are in a format that dgwseg does not read: {format_list(list(map(str, paths)), 4)}. Export "
            f'them, or exclude them with "{prefix}exclude=*{paths[0].suffix}".'
        )


def _get_default_wheel_name(root: Path) -> str:
    """Return the name of `root`, or of its parent if `root` is a directory with a generic name such as `images`."""
    resolved_root = root.resolve()
    candidates = [resolved_root.name, resolved_root.parent.name] if root.is_dir() else [resolved_root.stem]
    for name in candidates:
        if name and not STRUCTURAL_DIRECTORY.fullmatch(normalize_name(name)):
            return name
    return DEFAULT_WHEEL_NAME
