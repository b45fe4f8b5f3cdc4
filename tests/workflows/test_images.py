import numpy as np
import pytest
from PIL import Image

from mixmargin import workflows
from mixmargin.io import photos

COLOURS = np.array([[200, 30, 30], [20, 160, 60], [250, 250, 250]], np.uint8)
BANDS = np.repeat([0, 1, 2], [30, 20, 10])[None].repeat(40, axis=0)


def run(folder, image, output="out.png", *, save=None, **options):
    image.save(folder / "in.png", **save or {})
    result = workflows.image(folder / "in.png", **options)
    result.write_output(folder / output)
    with Image.open(folder / output) as written:
        return result, np.asarray(written.convert("RGBA")).astype(int)


@pytest.mark.parametrize("mode", ["segment", "quantize"])
def test_noisy_bands_come_back_in_their_mean_colours(tmp_path, mode):
    noise = np.random.default_rng(0).integers(-12, 13, (40, 60, 3)) * (BANDS < 2)[..., None]
    result, pixels = run(tmp_path, Image.fromarray((COLOURS[BANDS] + noise).astype(np.uint8)), k=3, mode=mode)
    assert np.abs(pixels[..., :3] - COLOURS[BANDS]).max() <= 1
    assert sorted(result.summary.facts["shares"]) == pytest.approx([1 / 6, 1 / 3, 1 / 2])


@pytest.mark.parametrize("output", ["out.png", "out.WEBP", "out.tif", "out.gif", "out.bmp"])
def test_a_picture_with_fewer_colours_than_asked_for_is_unchanged(tmp_path, output):
    result, pixels = run(tmp_path, Image.fromarray(COLOURS[BANDS]), output, k=6)
    np.testing.assert_array_equal(pixels[..., :3], COLOURS[BANDS])
    assert result.summary.facts["k"] == 3


def test_transparent_pixels_stay_so_and_take_no_colour(tmp_path):
    alpha = np.where(BANDS == 0, 0, 255).astype(np.uint8)
    _, pixels = run(tmp_path, Image.fromarray(np.dstack([COLOURS[BANDS], alpha])), k=2, mode="quantize")
    np.testing.assert_array_equal(pixels[..., 3], alpha)
    np.testing.assert_array_equal(pixels[:, 30:, :3], COLOURS[BANDS][:, 30:])


def test_a_photo_is_turned_as_its_camera_recorded(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    _, pixels = run(tmp_path, Image.fromarray(COLOURS[BANDS]), save={"exif": exif})
    np.testing.assert_array_equal(pixels[..., :3], np.rot90(COLOURS[BANDS], -1))


def test_sixteen_bit_greys_are_not_clipped(tmp_path):
    _, pixels = run(tmp_path, Image.fromarray(np.array([0, 13107, 65535], np.uint16)[BANDS]))
    assert pixels[0, [0, 30, 50], 0].tolist() == [0, 51, 255]


def test_what_is_no_photo_or_too_large_is_refused(tmp_path, monkeypatch):
    Image.fromarray(COLOURS[BANDS]).save(tmp_path / "in.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "in.png").read_bytes()[:80])
    (tmp_path / "text.png").write_text("a,b\n")
    for name, message in (("cut.png", "is damaged"), ("text.png", "is not a picture")):
        with pytest.raises(ValueError, match=f"{name} {message}"):
            workflows.image(tmp_path / name)
    monkeypatch.setattr(photos, "MOST_PIXELS", 1000)
    with pytest.raises(ValueError, match=r"in\.png has more than"):
        workflows.image(tmp_path / "in.png")
