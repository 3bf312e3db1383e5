import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from pynq_cpsos.errors import InputError
from pynq_cpsos.video import cv2, read_image, read_intensity, write_image

NOISE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.just(3))),
    st.sampled_from([".png", ".PPM", ".bmp", ".tif"]),
)
def test_what_opencv_writes_pillow_reads(tmp_path_factory, image, suffix):
    path = tmp_path_factory.getbasetemp() / f"été 雨{suffix}"
    write_image(path, image)
    assert np.array_equal(read_image(path), image)
    assert np.array_equal(read_image(path, grey=True), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))


@pytest.mark.parametrize("suffix", [".png", ".pgm", ".tif"])
def test_sixteen_bits_are_scaled_or_kept(tmp_path, suffix):
    path = tmp_path / f"deep{suffix}"
    write_image(path, np.array([[0, 1, 257 * 100, 65535]], np.uint16))
    assert read_image(path, grey=True).tolist() == [[0, 0, 100, 255]]
    assert read_intensity(path).dtype == np.float32
    assert read_intensity(path)[0] == pytest.approx([0, 1 / 65535, 100 / 255, 1])


def test_transparency_is_white(tmp_path):
    write_image(tmp_path / "a.png", np.array([[[0, 0, 0, 0], [0, 0, 0, 128], [9, 8, 7, 255]]], np.uint8))
    assert read_image(tmp_path / "a.png").tolist() == [[[255] * 3, [127] * 3, [9, 8, 7]]]


def test_a_phone_photo_is_upright_as_opencv_has_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(NOISE).save(tmp_path / "a.jpg", exif=exif)
    image = read_image(tmp_path / "a.jpg")
    assert image.shape == (60, 40, 3)
    assert read_image(tmp_path / "a.jpg", upright=False).shape == (40, 60, 3)
    assert np.abs(image.astype(int) - cv2.imread(str(tmp_path / "a.jpg"))).mean() < 1


def test_bad_pictures_are_named(tmp_path):
    write_image(tmp_path / "whole.jpg", NOISE)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:1500])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("not pixels")
    (tmp_path / "large.pgm").write_bytes(b"P5 9000 9000 255 ")
    (tmp_path / "vast.pgm").write_bytes(b"P5 90000 90000 255 ")
    causes = {
        "cut.jpg": "damaged",
        "empty.png": "empty",
        "text.png": "not a picture",
        "large.pgm": "64,000,000 pixels",
        "vast.pgm": "64,000,000 pixels",
        "missing.png": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)


def test_a_picture_that_cannot_be_written_leaves_nothing(tmp_path):
    for name, image in (("a.txt", NOISE), ("a.png", NOISE / 255), ("a.pgm", NOISE), ("no/a.png", NOISE)):
        with pytest.raises(InputError):
            write_image(tmp_path / name, image)
    assert not list(tmp_path.iterdir())
