"""The config groups whose `_target_` names a class: the optimizer, the learning rate schedule and the loss."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

from dgwseg.config.groups import convert_to_builtin, read_group_option
from dgwseg.exceptions import InputError, validate_setting

TARGET_KEY = "_target_"
FALLBACK_LEARNING_RATE = 1e-3
"""The `lr` of an optimizer whose config has none. It is torch's default for most optimizers."""

if TYPE_CHECKING:
    from dgwseg.config.groups import Group as Component
else:

    class Component:
        """At run time `Component[Config]` is a mapping with any keys, which is the annotation that OmegaConf needs."""

        def __class_getitem__(cls, _config_class: type) -> type:
            return dict[str, Any]


class ComponentConfig:
    """The dotted name of a class, and its keyword arguments.

    Without `_target_`, the keys change those of the group's option `name`, or else of its default option.
    """

    group: ClassVar[str]
    default_option: ClassVar[str]
    reserved_keys: ClassVar[tuple[str, ...]]
    """The keys that dgwseg reads itself, and does not pass to the class."""

    def __init__(self, **values: Any) -> None:
        name = values.pop("name", None)
        values.pop("_partial_", None)  # Hydra's marker of a class that gets further arguments later, as these all do
        if TARGET_KEY not in values:
            values = read_group_option(self.group, name or self.default_option) | values
            name = None
        self.values: dict[str, Any] = {key: convert_to_builtin(value) for key, value in values.items()}
        validate_setting(
            isinstance(self.target, str) and "." in self.target,
            f"{self.group}.{TARGET_KEY}",
            self.target,
            "the dotted name of a class, such as torch.optim.RAdam",
        )
        if name not in (None, self.name):
            raise InputError(
                f"{self.group}.name={name} contradicts {self.group}.{TARGET_KEY}={self.target}. "
                f"Choose the option with {self.group}={name}."
            )

    @classmethod
    def from_value(cls, value: object) -> Self:
        """Return a new config from another one, from the name of an option, or from a mapping of keys."""
        if isinstance(value, cls):
            return cls(**value.values)
        if isinstance(value, str):
            return cls(name=value)
        if isinstance(value, Mapping):
            return cls(**value)
        raise InputError(f"Invalid value {cls.group}={value!r}: expected an option's name, a dict or {cls.__name__}.")

    @property
    def target(self) -> str:
        return self.values[TARGET_KEY]

    @property
    def name(self) -> str:
        """The class's name in lower case, without a scheduler's suffix `LR`. Stored runs are compared by it."""
        return self.target.rpartition(".")[2].removesuffix("LR").lower()

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of the class. YAML's lists are tuples, as torch documents its arguments."""
        return {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in self.values.items()
            if key not in (TARGET_KEY, *self.reserved_keys)
        }

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, **self.values}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.values == other.values

    def __hash__(self) -> int:
        return hash(self.target)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self.values.items())})"


class OptimizerConfig(ComponentConfig):
    """The `optimizer.*` keys: any subclass of `torch.optim.Optimizer`, and its arguments."""

    group = "optimizer"
    default_option = "adamw"
    reserved_keys = ("lr",)

    @property
    def default_lr(self) -> float:
        """The learning rate that applies unless the recipe has its own `lr`."""
        lr = self.values.get("lr", FALLBACK_LEARNING_RATE)
        validate_setting(isinstance(lr, Real), "optimizer.lr", repr(lr), "a number")
        return lr

    def to_dict(self) -> dict[str, Any]:
        """Return the keys without `lr`, whose effective value is the recipe's."""
        return {key: value for key, value in super().to_dict().items() if key != "lr"}


class ScheduleConfig(ComponentConfig):
    """The `lr_schedule.*` keys: any subclass of `torch.optim.lr_scheduler.LRScheduler`, and its arguments."""

    group = "lr_schedule"
    default_option = "cosine"
    reserved_keys = ("interval",)

    @property
    def interval(self) -> str | None:
        """Whether the scheduler advances after each `step` or each `epoch`. None leaves it to the class."""
        interval = self.values.get("interval")
        validate_setting(interval in (None, "step", "epoch"), "lr_schedule.interval", interval, "step or epoch")
        return interval

    @property
    def is_constant(self) -> bool:
        return self == ScheduleConfig(name="constant")


class LossConfig(ComponentConfig):
    """The `loss.*` keys: any class whose instances map logits and targets to a scalar, and its arguments."""

    group = "loss"
    default_option = "dice"
    reserved_keys = ("partial_labels",)

    @property
    def partial_labels(self) -> bool:
        """Whether training estimates each image's labelled fraction, and discounts likely unlabelled grits."""
        value = self.values.get("partial_labels", True)
        validate_setting(value in (True, False), "loss.partial_labels", value, "true or false")
        return bool(value)

    def to_dict(self) -> dict[str, Any]:
        return self.values | {"partial_labels": self.partial_labels}


COMPONENT_CLASSES: dict[str, type[ComponentConfig]] = {
    config_class.group: config_class for config_class in (OptimizerConfig, ScheduleConfig, LossConfig)
}
"""The config class of each group that has a `_target_`."""
