from dataclasses import replace

import pytest
import torch
from support import generate_disc_sample

from dgwseg.config.training import Recipe
from dgwseg.data.splitting import Split
from dgwseg.training.initialization import initialize_training


@pytest.mark.parametrize("is_sparse", [True, False])
def test_fine_tuning_keeps_batch_statistics_only_on_sparse_labels(is_sparse):
    sample = generate_disc_sample(0, (96, 96))
    sparse_sample = replace(sample, labels=sample.labels * (sample.labels <= 3)).with_coverage(is_sparse=True)
    recipe = Recipe(epochs=1, augment={"crop": 64, "crops_per_epoch": 4}).resolve()
    trainer, _ = initialize_training(recipe, Split(train=[sparse_sample if is_sparse else sample], val=[sample]))
    layer = trainer.network.body.decoder.blocks[0].conv1[1]
    initial_mean = layer.running_mean.clone()
    initial_bias = layer.bias.detach().clone()
    trainer.fit([])
    assert torch.equal(layer.running_mean, initial_mean) == is_sparse
    assert not torch.equal(layer.bias, initial_bias)


@pytest.mark.parametrize("init_from, expected", [("auto", [4, 5, 6]), (None, [6, 6, 28])])
def test_sparse_epochs_grow_with_the_labels_up_to_the_default(init_from, expected):
    assert [Recipe(init_from=init_from).compute_sparse_epochs(count) for count in (20, 50, 900)] == expected
