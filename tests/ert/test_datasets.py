"""Labelled faces as people save them."""

import numpy as np
import pytest
from PIL import Image

from pynq_cpsos.errors import InputError
from pynq_cpsos.ert.datasets import box_around, read_faces
from pynq_cpsos.ert.formats import load_model
from tests.ert.makers import noise, stock_model

PTS = "version: 1\nn_points:  2\n{\n11.500 21.000\n31.000 25.250\n}\n"
BOX = "<box top='2' left='1' width='30' height='20'{}>{}</box>"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set").mkdir()
    Image.fromarray(noise(40, 50, 3)).save(tmp_path / "set" / "a.b.PNG", "PNG")
    return tmp_path


def xml(folder, *boxes, file="set\\a.b.PNG"):
    path = folder / "faces.xml"
    path.write_text(f"<dataset><images><image file='{file}'>{''.join(boxes)}</image></images></dataset>")
    return path


def box(*names, extra=""):
    return BOX.format(extra, "".join(f"<part name='{name}' x='{k}' y='7'/>" for k, name in enumerate(names)))


def test_xml_gives_inclusive_boxes_ordered_parts_and_gaps(folder):
    faces = read_faces(xml(folder, box(10, 2, 1), box(2), box(), box(1, 2, 10, extra=" ignore='1'")))
    assert faces.boxes.tolist() == [[1, 2, 30, 21]] * 2
    np.testing.assert_array_equal(faces.points[..., 0], [[2, 1, 0], [np.nan, 0, np.nan]])
    assert np.array_equal(faces.images[0], noise(40, 50, 3).sum(axis=2) // 3)


def test_labels_refer_to_stored_pixels_whatever_exif_says(folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(noise(40, 50)).save(folder / "turned.jpg", exif=exif)
    assert read_faces(xml(folder, box(0), file="turned.jpg")).images[0].shape == (40, 50)


@pytest.mark.parametrize(
    "text",
    [
        PTS,
        "\ufeff" + PTS.replace("\n", "\r\n"),
        PTS.replace("\n", "\r"),
        "My face\n\n" + PTS.upper().replace("\n", "\n\n"),
        PTS.replace(" ", "\t"),
        PTS.replace("0 ", "0,"),
        PTS.replace("0 ", "0, "),
        PTS.replace(".", ",").replace("0 ", "0;"),
    ],
)
def test_pts_files_count_from_one_however_they_are_saved(folder, text):
    (folder / "set" / "a.b.pts").write_bytes(text.encode())
    faces = read_faces(folder)
    assert faces.points.tolist() == [[[10.5, 20], [30, 24.25]]]
    assert faces.boxes.tolist() == [[10, 12, 30, 32]]


def test_68_points_get_the_box_that_dlibs_model_expects():
    points = load_model(stock_model()).mean_shape.reshape(-1, 2) * 200 + 50
    assert box_around(points).tolist() == [50, 50, 250, 250]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (PTS[:-5], "cut short"),
        (PTS.replace("  2", " 3"), "declares 3 points and holds 2"),
        (PTS.replace("21.000", "nan"), "line 4: expected a number"),
        (PTS.replace("21.000", "1 2"), "line 4: expected x and y"),
        (PTS + " " * 2**20, "at most 1 MiB"),
    ],
    ids=range(6),
)
def test_a_bad_pts_file_is_named(folder, text, cause):
    (folder / "set" / "a.b.pts").write_text(text)
    with pytest.raises(InputError, match=rf"a\.b\.pts.*{cause}"):
        read_faces(folder)


def test_other_bad_sets_are_named(folder):
    for path, cause in [
        (lambda: folder / "absent", "does not exist"),
        (lambda: folder, "no labelled face"),
        (lambda: folder / "set" / "a.b.PNG", "not valid XML"),
        (lambda: xml(folder, box(0, 0)), "names a part twice"),
        (lambda: xml(folder, box(0).replace("'30'", "'wide'")), "width of a <box>"),
        (lambda: xml(folder, box(0), file="gone.png"), "gone.png"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_faces(path())
    (folder / "lonely.pts").write_text(PTS)
    with pytest.raises(InputError, match="no image beside it"):
        read_faces(folder)
