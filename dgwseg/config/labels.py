"""The settings that say how to interpret the classes and pixel values of label files."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from dgwseg.exceptions import validate_setting
from dgwseg.text import normalize_name

MASK_VALUES = ("auto", "ids", "patches", "binary", "inverted", "void")


@dataclass(frozen=True)
class LabelRules:
    """How to interpret ambiguous labels. `DataConfig` describes `grit_classes` and `mask_values`."""

    grit_classes: Any = None
    mask_values: str = "auto"
    prefix: str = ""
    """The prefix of these settings' keys in the current command, for messages: `data.` or empty."""
    classify: bool = False
    """Whether every class is read. Those that `grit_classes` does not select are then objects that are no grit."""

    def __post_init__(self) -> None:
        validate_setting(
            self.mask_values in MASK_VALUES,
            f"{self.prefix}mask_values",
            self.mask_values,
            f"one of {', '.join(MASK_VALUES)}",
        )
        validate_setting(
            self.grit_classes is None or bool(self.classes),
            f"{self.prefix}grit_classes",
            self.grit_classes,
            "at least one class name, such as Diamond, or null",
        )

    @cached_property
    def classes(self) -> frozenset[str]:
        """The normalized names and patterns in `grit_classes`. Empty if that is None."""
        if self.grit_classes is None:
            return frozenset()
        is_scalar = isinstance(self.grit_classes, str | int | float)
        class_names = [self.grit_classes] if is_scalar else self.grit_classes
        return frozenset(normalize_name(str(name)) for name in class_names) - {""}

    def is_grit(self, class_name: str) -> bool:
        """Return whether `class_name` matches `grit_classes`. QuPath's derived class `A: B` also matches `A`."""
        full_name = normalize_name(class_name)
        base_name = full_name.partition(":")[0]
        return any(
            name == pattern or fnmatchcase(name, pattern) for name in (full_name, base_name) for pattern in self.classes
        )

    @staticmethod
    def is_ignored(class_name: str) -> bool:
        """Return whether `class_name` is `ignore`, LabelMe's `__ignore__`, or ends in `*` as QuPath's ignored do."""
        components = class_name.split(":")
        if any(component.strip().endswith("*") for component in components):
            return True
        return components[0].strip("_ ").casefold() == "ignore"
