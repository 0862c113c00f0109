"""The parts of the table that only a wear study reads: the work done at each stage, and a stage's pixel size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from pathlib import Path

from dgwseg.data.dataset import Dataset, DatasetRecord
from dgwseg.data.inventory import Role
from dgwseg.data.metadata_table.columns import PIXEL_SIZE, identify_column, is_header, normalize_title, parse_pixel_size
from dgwseg.data.metadata_table.name_index import ImageNameIndex
from dgwseg.data.metadata_table.rows import MISSING_VALUES
from dgwseg.data.metadata_table.sheets import Sheet, read_sheets
from dgwseg.exceptions import InputError
from dgwseg.text import format_list, normalize_name
from dgwseg.wear.work import Work, find_unit, is_work_title, parse_work

STAGE = "stage"
WORK = "work"


@dataclass(frozen=True, kw_only=True)
class _Block:
    """The rows of one sheet below its header."""

    sheet: Sheet
    header_index: int
    column_indices: dict[str, int]
    is_shared: bool
    """Whether `open_dataset` reads this sheet too."""

    def get_title(self, column: str) -> str:
        return self.sheet.rows[self.header_index][self.column_indices[column]]

    def format_location(self, part: str) -> str:
        return f"sheet {self.sheet.title}, {part}" if self.sheet.title else part

    def iter_rows(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the location of each filled row, and its filled cells by column."""
        header = self.sheet.rows[self.header_index]
        for number, row in enumerate(self.sheet.rows[self.header_index + 1 :], self.header_index + 2):
            location = self.format_location(f"row {number}")
            if self.sheet.title is None and any(row[len(header) :]):
                raise ValueError(f"{location} has more cells than the header. Write 2.5 for 2,5, or save it as xlsx")
            cells = {
                column: row[index]
                for column, index in self.column_indices.items()
                if index < len(row) and normalize_name(row[index]) not in MISSING_VALUES
            }
            if cells and row != header:
                yield location, cells


@dataclass(frozen=True, kw_only=True)
class WearTable:
    path: Path | None = None
    blocks: Sequence[_Block] = field(default_factory=list)
    describes_images: bool = True
    """Whether the file is also a table for `open_dataset`, which refuses one that has only stages or only work."""

    def apply(self, dataset: Dataset, stages_by_name: Mapping[str, str]) -> tuple[Dataset, Work | None]:
        """Return `dataset` with the stages' pixel sizes, and the work. `stages_by_name` has each record's stage."""
        if not (self.path and self.blocks):
            return dataset, None
        dataset.inventory.record(self.path, Role.TABLE)
        values: dict[str, dict[str, float]] = {WORK: {}, PIXEL_SIZE: {}}
        try:
            for block in self.blocks:
                self._record_columns(dataset, block)
                self._read_block(dataset, block, stages_by_name, values)
        except ValueError as error:
            raise InputError(f"{self.path} cannot be used: {error}.") from error

        def calibrate(record: DatasetRecord) -> DatasetRecord:
            pixel_size_um = record.metadata.pixel_size_um or values[PIXEL_SIZE].get(stages_by_name[record.name])
            return record.with_metadata(pixel_size_um=pixel_size_um)

        source = replace(dataset.source, table=self.path)
        dataset = replace(dataset, records=[*map(calibrate, dataset.records)], source=source)
        titles = [block.get_title(WORK) for block in self.blocks if WORK in block.column_indices]
        if not values[WORK]:
            return dataset, None
        return dataset, Work(column=titles[0], unit=find_unit(titles[0]), values_by_stage=values[WORK])

    def _read_block(
        self, dataset: Dataset, block: _Block, stages_by_name: Mapping[str, str], values: dict[str, dict[str, float]]
    ) -> None:
        """Add the block's work and pixel sizes to `values`, by column and stage."""
        assert self.path is not None
        name_index = ImageNameIndex(stages_by_name)
        stages_by_key = {normalize_name(stage): stage for stage in stages_by_name.values()}
        for location, cells in block.iter_rows():
            try:
                if STAGE in cells:
                    stage = stages_by_key.get(normalize_name(cells[STAGE]))
                else:
                    stage = stages_by_name.get(name_index.find_image(cells) or "") if "image" in cells else None
                if stage is None:
                    if not block.is_shared:
                        dataset.inventory.record(self.path, Role.UNUSED, "it names no stage or image", part=location)
                    continue
                for column in values.keys() & cells.keys():
                    title = block.get_title(column)
                    if column == WORK:
                        value = parse_work(cells[column], find_unit(title))
                    else:
                        value = parse_pixel_size(cells[column], title)
                    if (first_value := values[column].setdefault(stage, value)) != value:
                        raise ValueError(f"the stage {stage} already has the {column} {first_value:g}, not {value:g}")
            except ValueError as error:
                raise ValueError(f"{location}: {error}") from error

    def _record_columns(self, dataset: Dataset, block: _Block) -> None:
        assert self.path is not None
        if not block.is_shared and block.sheet.title:
            dataset.inventory.record(self.path, Role.TABLE, "the stages", part=f"sheet {block.sheet.title}")
        columns_by_index = {index: column for column, index in block.column_indices.items()}
        for index, (title, *cells) in enumerate(zip_longest(*block.sheet.rows[block.header_index :], fillvalue="")):
            part = block.format_location(f"column {title or index + 1}")
            if (column := columns_by_index.get(index)) in (STAGE, WORK):
                dataset.inventory.record(self.path, Role.TABLE, f"the {column}", part=part)
            elif any(cells) and not (column or block.is_shared):
                dataset.inventory.record(self.path, Role.UNUSED, "it is neither the work nor a pixel size", part=part)


def read_wear_table(path: str | Path | None, work_column: str | None) -> WearTable:
    """Return the sheets of `path` that describe stages. `work_column` is the title of the work, if the user gave it."""

    def identify_wear_column(title: str) -> str | None:
        is_work = normalize_title(title) == normalize_title(work_column) if work_column else is_work_title(title)
        if is_work:
            return WORK
        if normalize_title(title) in (STAGE, "stagename", "wearstage"):
            return STAGE
        return column if (column := identify_column(title)) in ("image", PIXEL_SIZE) else None

    def is_wear_header(cells: list[str]) -> bool:
        columns = set(map(identify_wear_column, cells))
        return {"image", WORK} <= columns or (STAGE in columns and not columns.isdisjoint({WORK, PIXEL_SIZE}))

    sheets = read_sheets(Path(path), lambda cells: is_header(cells) or is_wear_header(cells)) if path else []
    visible_sheets = [sheet for sheet in sheets if not sheet.is_hidden]
    blocks = []
    work_titles: dict[str, str] = {}
    for sheet in visible_sheets:
        header_index = next((index for index, cells in enumerate(sheet.rows) if is_wear_header(cells)), None)
        if header_index is None:
            continue
        header = sheet.rows[header_index]
        work_titles |= {normalize_title(title): title for title in header if identify_wear_column(title) == WORK}
        column_indices = {
            column: index for index, title in enumerate(header) if (column := identify_wear_column(title))
        }
        if is_shared := is_header(header):
            column_indices.pop(PIXEL_SIZE, None)
        blocks.append(
            _Block(sheet=sheet, header_index=header_index, column_indices=column_indices, is_shared=is_shared)
        )
    if len(work_titles) > 1:
        raise InputError(
            f"{path} has several measures of work: {format_list([*work_titles.values()])}. "
            "Set work= to the title of the one that the rates are to refer to."
        )
    if work_column and not work_titles:
        raise InputError(
            f"Invalid value work={work_column}: expected the title of a column in table=, "
            "beside a column stage or image."
        )
    describes_images = not blocks or any(is_header(cells) for sheet in visible_sheets for cells in sheet.rows)
    return WearTable(path=Path(path) if path else None, blocks=blocks, describes_images=describes_images)


def validate_work(work: Work, stages: Sequence[str]) -> None:
    """Raise `InputError` unless every stage has more work than the one before it."""
    if missing_stages := [stage for stage in stages if stage not in work.values_by_stage]:
        raise InputError(
            f"The table's column {work.column} has no value for {format_list(missing_stages)}. "
            "Give every stage the work since the start of the test, which is 0 for an unused wheel."
        )
    values = [work.values_by_stage[stage] for stage in stages]
    if any(later <= earlier for earlier, later in pairwise(values)):
        listing = format_list([f"{stage} {value:g}" for stage, value in zip(stages, values, strict=True)], 20)
        raise InputError(
            f"The table's column {work.column} does not increase from stage to stage: {listing}. "
            "Give the work since the start of the test and not that of one step, or set the order with stages=."
        )
