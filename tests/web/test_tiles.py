import numpy as np

from dgwseg.web.tiles import TILE_SIZE, ImagePyramid


def test_pyramid_levels_stay_aligned_for_odd_sizes():
    image = np.zeros((1031, 2055, 3), np.uint8)
    image[1024:1028, 2048:2052] = 200
    pyramid = ImagePyramid(image)
    assert max(pyramid.levels[-1].shape) <= TILE_SIZE
    assert pyramid.get_tile(0, 4, 2).shape == (TILE_SIZE, TILE_SIZE, 3)
    assert pyramid.get_tile(2, 1, 0)[256, 0].tolist() == [200, 200, 200]


def test_pyramid_crop_takes_the_coarsest_sufficient_level():
    image = np.zeros((1200, 1200, 3), np.uint8)
    image[400:404, 800:804] = 200
    crop = ImagePyramid(image).crop((101, 201, 1101, 701), min_side_length=200)
    assert crop.downsample_factor == 4
    rows, columns = np.nonzero(crop.image[..., 0])
    assert (crop.left + 4 * columns.item(), crop.top + 4 * rows.item()) == (800, 400)
