import shutil

import pytest

from dgwseg.config.network import NetworkConfig
from dgwseg.exceptions import InputError
from dgwseg.models.encoders import find_encoder_weights
from dgwseg.models.hub import fetch_hub_file
from dgwseg.models.sam import SamPredictor
from dgwseg.models.sam_weights import SAM_REPOSITORY


def test_sam_predictor_rejects_weights_of_another_model(tmp_path):
    shutil.copy(fetch_hub_file(SAM_REPOSITORY, "config.json", "the outlining model"), tmp_path)
    shutil.copy(find_encoder_weights(NetworkConfig(encoder="resnet18")), tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"(?s)does not contain the weights of Segment Anything.*sam_weights="):
        SamPredictor(str(tmp_path))
