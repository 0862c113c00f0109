"""The prepared training images that a worker's trials share."""

from collections.abc import Sequence
from copy import copy

from dgwseg.config.training import AugmentConfig
from dgwseg.data.sample import Sample
from dgwseg.training.normalization import InputNormalization
from dgwseg.training.sampler import CropSampler
from dgwseg.training.trainer import Trainer

MAX_CACHED_SAMPLER_COUNT = 3
"""The default space has this many magnifications."""


class CropSamplerCache:
    """Resizes the images and computes their targets once for all trials with the same scale and crop size."""

    def __init__(self) -> None:
        self.samplers: dict[tuple[object, ...], CropSampler] = {}

    def get_sampler(
        self, samples: Sequence[Sample], normalization: InputNormalization, config: AugmentConfig
    ) -> CropSampler:
        """Return a sampler that gives the same crops as `CropSampler` with these arguments."""
        key = (tuple(sample.name for sample in samples), normalization, config.crop, config.crops_per_epoch)
        if key not in self.samplers:
            if len(self.samplers) == MAX_CACHED_SAMPLER_COUNT:
                del self.samplers[next(iter(self.samplers))]
            self.samplers[key] = CropSampler(samples, normalization, config)
        sampler = copy(self.samplers[key])
        sampler.config = config
        return sampler

    def discard_modified(self, trainer: Trainer) -> None:
        """Empty the cache if `trainer` has marked unlabelled grits in its images, which no other trial may see."""
        if trainer.state_dict()["zones"]:
            self.samplers.clear()
