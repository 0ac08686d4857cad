import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import train_test_split

from mlcore.data import Photos, find_photos, image_folder, split_folders

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def fill(folder, *names):
    """Photo i is all of the level 10 i."""
    for i, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8 + i, 6), 10 * i).save(folder / name, "PNG")
    return folder


def saved(image, path, **options):
    image.save(path, **options)
    return find_photos(path)


def scene(rng, width, height):
    coarse = Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8))
    return coarse.resize((width, height), Image.Resampling.BICUBIC)


def test_subfolders_are_classes_and_clutter_is_passed_over(tmp_path):
    fill(
        tmp_path,
        "ant/a.JPG",
        "ant/more/b.png",
        "e\u0301mu/c.jpeg",
        "ant/._a.JPG",
        "ant/Thumbs.db",
        ".DS_Store",
    )
    fill(tmp_path, ".ipynb_checkpoints/a.png", "__MACOSX/ant/a.png", "notes/read.txt")
    (tmp_path / "ant/loop").symlink_to(tmp_path)
    with pytest.warns(UserWarning, match=r"\['notes'\] have no photos"):
        photos, labels = image_folder(tmp_path)
    assert labels.tolist() == ["ant", "ant", "\xe9mu"]
    assert photos.names[:2].tolist() == ["ant/a.JPG", "ant/more/b.png"]
    assert photos.sizes().tolist() == [[6, 8], [6, 9], [6, 10]]
    expected = np.broadcast_to(np.float32([0, 10, 20]).reshape(3, 1, 1, 1) / 255, (3, 3, 4, 5))
    np.testing.assert_array_equal(photos.load((4, 5)), expected, strict=True)


def test_a_flat_folder_and_one_photo_need_no_labels(tmp_path):
    fill(tmp_path, "b.png", "a.png")
    assert find_photos(tmp_path).paths == [tmp_path / "a.png", tmp_path / "b.png"]
    assert find_photos(tmp_path / "a.png").pixels(1, grey=True).tolist() == [[[[10]]]]


def test_splits_are_told_from_classes(tmp_path):
    split = fill(tmp_path / "split", "Train/a/1.png", "valid/a/1.png")
    assert split_folders(split) == {"train": split / "Train", "val": split / "valid"}
    assert image_folder(fill(tmp_path / "vehicles", "car/1.png", "train/1.png"))[1].tolist() == [
        "car",
        "train",
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/1.png", "2.png"], "2.png has no class"),
        (["a/1.txt"], "has no photos"),
        (["train/a/1.png", "test/a/1.png"], "holds splits, not classes"),
        (["seg_train/a/1.png", "test_set/a/1.png"], "holds splits, not classes"),
        (["train/1.png", "test/1.png"], "holds splits without classes"),
        (["pets/cat/1.png", "pets/dog/1.png"], "has one subfolder.*pass .*pets"),
        (["a/1.png", "a/2.HEIC"], "2.HEIC is in a format"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        image_folder(fill(tmp_path, *names))


def test_selections_and_batches_keep_photos_with_their_labels(tmp_path):
    photos, labels = image_folder(fill(tmp_path, *(f"{i}/x.png" for i in range(5))))
    part, _, part_labels, _ = train_test_split(photos, labels, random_state=0)
    assert part.pixels(1)[:, 0, 0, 0].tolist() == [10 * int(label) for label in part_labels]
    assert photos[labels == "3"].names.tolist() == ["3/x.png"]
    assert photos[-1].getpixel((0, 0)) == (40, 40, 40)
    batches = list(photos.batches(2, 3))
    assert [len(batch) for batch in batches] == [2, 2, 1]
    np.testing.assert_array_equal(np.concatenate(batches), photos.load(3))
    assert photos[:0].load(3).shape == (0, 3, 3, 3)


@pytest.mark.parametrize(
    ("image", "name", "options", "colour"),
    [
        (Image.new("1", (4, 4), 1), "a.bmp", {}, WHITE),
        (Image.new("RGB", (4, 4), RED).convert("P"), "a.gif", {}, RED),
        (Image.new("P", (4, 4), 0), "a.png", {"transparency": 0}, WHITE),
        (Image.new("RGBA", (4, 4), (0, 0, 255, 128)), "a.png", {}, (127, 127, 255)),
        (Image.new("LA", (4, 4), (0, 0)), "a.png", {}, WHITE),
        (Image.new("I;16", (4, 4), 100 * 257), "a.png", {}, (100,) * 3),
        (Image.new("I;16B", (4, 4), 100 * 257), "a.tif", {}, (100,) * 3),
        (Image.new("F", (4, 4), 0.2), "a.tif", {}, (51,) * 3),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "a.jpg", {}, RED),
        (Image.new("RGB", (4, 4), BLUE), "a.webp", {"lossless": True}, BLUE),
    ],
)
def test_every_mode_gives_the_colour_that_a_viewer_shows(tmp_path, image, name, options, colour):
    assert tuple(saved(image, tmp_path / name, **options).pixels(2)[0, :, 0, 0]) == colour


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize(("orientation", "angle"), [(3, 180), (6, 90), (8, 270)])
def test_a_turned_photo_is_upright(tmp_path, rng, name, orientation, angle):
    upright, exif = scene(rng, 203, 131), Image.Exif()
    exif[0x112] = orientation
    photos = saved(upright.rotate(angle, expand=True), tmp_path / name, exif=exif)
    assert photos.sizes().tolist() == [[131, 203]]
    expected = saved(upright, tmp_path / "upright.png").load(16)
    assert np.abs(photos.load(16, draft=False) - expected).mean() < 0.01
    assert np.abs(photos.load(16) - expected).mean() < 0.03


@pytest.mark.parametrize(
    ("own", "scaled", "corner"), [((101, 60), (67, 40), (18, 4)), ((9, 20), (40, 88), (4, 28))]
)
def test_the_crop_is_the_centre_of_the_scaled_photo(tmp_path, rng, own, scaled, corner):
    image = scene(rng, *own)
    expected = np.asarray(image.resize(scaled, Image.Resampling.BICUBIC))[corner[1] :, corner[0] :][:32, :32]
    pixels = saved(image, tmp_path / "a.png").pixels(32, crop=0.8)
    np.testing.assert_array_equal(pixels[0].transpose(1, 2, 0), expected)


def test_a_long_strip_gives_its_middle(tmp_path):
    strip = Image.new("RGB", (60_000, 1), RED)
    strip.paste(BLUE, (29_990, 0, 30_010, 1))
    assert (saved(strip, tmp_path / "a.png").pixels(224)[0].transpose(1, 2, 0) == BLUE).all()


def test_drafts_on_threads_are_close_to_full_decoding(tmp_path, rng):
    for i in range(4):
        scene(rng, 601 + i, 403).save(tmp_path / f"{i}.jpg", quality=95)
    photos = find_photos(tmp_path)
    full = np.concatenate(list(photos.batches(1, 24, draft=False)))
    assert 0 < np.abs(photos.load(24) - full).mean() < 0.005


@pytest.mark.parametrize("kept", [0, 20, 2000])
def test_a_corrupt_photo_is_named_when_it_is_decoded(tmp_path, rng, kept):
    photos = saved(scene(rng, 300, 200), tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cut\.jpg"):
        photos.load(8)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = (fill(tmp_path, "huge.png") / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">2I", side, side) + content[24:29]
    (tmp_path / "huge.png").write_bytes(
        content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    )
    with pytest.raises(ValueError, match=r"huge\.png has more than 160,000,000 pixels"):
        find_photos(tmp_path).load(8)


@pytest.mark.parametrize(
    "options", [{"size": 0}, {"size": 8, "crop": 2}, {"size": 8, "interpolation": "best"}]
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        Photos([]).load(**options)


def test_the_import_loads_no_heavy_library():
    code = (
        "import sys, mlcore.data; print({'pandas', 'PIL', 'chardet', 'pooch', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
