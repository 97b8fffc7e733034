"""The user's image files are read as they are."""

import numpy as np
from PIL import Image

from erl.envs.pixels.canvas import user_pictures

RAMP = np.arange(1024).reshape(32, 32)
LABELS = np.zeros((32, 32), np.uint8)
LABELS[4:12, 4:12], LABELS[20:28, 20:28] = 1, 2


def read(folder, as_labels=False):
    return list(user_pictures(str(folder), 32, as_labels).values())


def test_a_big_endian_16_bit_tiff_keeps_every_shade(tmp_path):
    Image.frombytes("I;16B", (32, 32), (60 * RAMP).astype(">u2").tobytes()).save(tmp_path / "a.tif")
    np.testing.assert_allclose(read(tmp_path)[0][..., 0], RAMP / 1023, atol=1e-6)


def test_every_page_of_a_stack_and_every_file_of_a_shared_stem_is_read(tmp_path):
    image = Image.fromarray(LABELS)
    image.save(tmp_path / "a.tif", save_all=True, append_images=[image] * 2)
    image.save(tmp_path / "a.png")
    assert len(read(tmp_path)) == 4


def test_8_bit_files_keep_their_white_beside_16_bit_files(tmp_path):
    Image.fromarray(np.uint8(RAMP // 4)).save(tmp_path / "a.png")
    Image.fromarray(np.uint16(RAMP * 64)).save(tmp_path / "b.png")
    assert [each.max() for each in read(tmp_path)] == [1, 1]


def test_the_background_of_labels_is_palette_entry_0_or_transparent(tmp_path):
    paletted = Image.frombytes("P", (32, 32), LABELS.tobytes())
    paletted.putpalette([255, 255, 255, 0, 0, 0, 255, 0, 0])
    paletted.save(tmp_path / "a.png")
    Image.fromarray(np.uint8([[255, 255, 255, 0], [0, 0, 0, 255], [255, 0, 0, 255]])[LABELS]).save(
        tmp_path / "b.png"
    )
    np.testing.assert_array_equal(read(tmp_path, as_labels=True), [LABELS, LABELS])
