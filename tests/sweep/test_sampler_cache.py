import numpy as np
import torch
from support import build_tiny_recipe, generate_disc_sample

from dgwseg.config.training import AugmentConfig
from dgwseg.data.splitting import Split
from dgwseg.models.device import select_device
from dgwseg.sweep.sampler_cache import CropSamplerCache
from dgwseg.training.normalization import InputNormalization
from dgwseg.training.run import TrainingRun
from dgwseg.training.sampler import CropSampler

SAMPLES = [generate_disc_sample(seed) for seed in range(3)]


def sample_images(sampler):
    return next(sampler.iter_batches(4, np.random.default_rng(0), select_device("cpu", "float32"))).images


def test_shared_images_give_the_crops_of_a_new_sampler():
    cache = CropSamplerCache()
    samplers = []
    for scale, zoom in [(1, 1), (1, 0.5), (2, 0.5)]:
        arguments = (SAMPLES, InputNormalization(scale), AugmentConfig(crop=64, crops_per_epoch=4, zoom=zoom))
        samplers.append(cache.get_sampler(*arguments))
        assert torch.equal(sample_images(samplers[-1]), sample_images(CropSampler(*arguments)))
    assert samplers[0].sources is samplers[1].sources is not samplers[2].sources


def test_targets_that_a_trial_has_edited_are_not_shared():
    cache = CropSamplerCache()
    split = Split(train=SAMPLES[:2], val=SAMPLES[2:])

    def build_trainer():
        return TrainingRun(build_tiny_recipe(), split, cache.get_sampler).trainer

    trainer = build_trainer()
    expected = trainer.sampler.sources[0].pixel_classes.copy()
    trainer.load_state_dict(trainer.state_dict() | {"zones": {0: torch.from_numpy(np.zeros_like(expected))}})
    cache.discard_modified(trainer)
    np.testing.assert_array_equal(build_trainer().sampler.sources[0].pixel_classes, expected)
