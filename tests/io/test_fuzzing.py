"""Whatever is done to a file, its reader gives a result, or a ValueError that says where the fault is."""

import bz2
import gzip
import io
import lzma
import random
import zipfile

import numpy as np
import polars as pl
import pytest
from PIL import Image

import mixmargin as mm
from mixmargin.io import read_table, save_libsvm, write_table
from mixmargin.io.photos import read_photo
from mixmargin.prepare import Choice, Preparation, assign_roles
from tests.io.examples import CLASSES, TABLE, X

TRIALS = 40
TOKENS = [b"", b"0", b"-1", b"9" * 12, b"1e308", b"nan", b"inf", b"\xff\xff\xff\x7f", b"\0\0\0\0"]
TOKENS += [bytes([character]) for character in b'\n\r ",;:#.-']


def damaged(content, seed):
    """Flip a bit, or overwrite, replace, repeat or cut off a few bytes; up to three times."""
    chance, content = random.Random(seed), bytearray(content)
    for _ in range(chance.randint(1, 3)):
        # Formats keep their headers at the start or at the end.
        at = int(chance.betavariate(0.5, 0.5) * (len(content) - 1))
        token, span = chance.choice(TOKENS), slice(at, at + chance.randrange(8))
        match chance.randrange(9):
            case 0 | 1 | 2:
                content[at] ^= 1 << chance.randrange(8)
            case 3 | 4:
                content[at : at + len(token)] = token
            case 5 | 6:
                content[span] = token
            case 7:
                content[span] *= 3
            case _:
                del content[at + 1 :]
        content = content or bytearray(b" ")
    return content


def survives(path, content, read):
    path.write_bytes(content)
    read(path)
    for seed in range(TRIALS):
        path.write_bytes(damaged(content, seed))
        try:
            read(path)
        except ValueError as error:
            message = str(error)
        else:
            continue
        assert path.name in message or message.startswith("column "), seed


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def zipped(stream):
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("t.csv"), CSV, zipfile.ZIP_DEFLATED)


CSV = TABLE[:12].to_csv(index=False).encode()
TABLES = {
    "t.csv": CSV,
    "t.tsv": CSV.replace(b",", b"\t").replace(b".", b","),
    "t.csv.gz": gzip.compress(CSV, mtime=0),
    "t.csv.bz2": bz2.compress(CSV),
    "t.csv.xz": lzma.compress(CSV),
    "t.zip": written(zipped),
    "t.parquet": written(lambda stream: pl.read_csv(CSV).write_parquet(stream, compression="uncompressed")),
    "t.svm": "".join(
        f"{y} 1:{a} 3:{b} 20:{c}\n" for y, (a, b, c) in zip(CLASSES, X[:12], strict=False)
    ).encode(),
}


def use_table(path):
    table = read_table(path)
    inputs = Preparation.fit(table, assign_roles(table, Choice())).transform(table)
    assert inputs.shape[0] == len(table)
    write_table(path.with_name("out.csv"), [(table, {"n": table.rows})])


@pytest.mark.parametrize("name", TABLES)
def test_a_damaged_table(tmp_path, name):
    survives(tmp_path / name, TABLES[name], use_table)


PIXELS = Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8))
TURNED = Image.Exif()
TURNED[0x0112] = 6
PHOTOS = {
    f"{mode}.{kind}": written(lambda stream, m=mode, k=kind: PIXELS.convert(m).save(stream, k, exif=TURNED))
    for kind, modes in {
        "jpeg": ["RGB", "CMYK"],
        "png": ["RGBA", "P"],
        "webp": ["RGB"],
        "tiff": ["RGB", "F"],
        "bmp": ["P"],
        "gif": ["P"],
        "ppm": ["RGB"],
    }.items()
    for mode in modes
}


def use_photo(path):
    pixels = read_photo(path).pixels
    assert (pixels.dtype, pixels.shape[2:], pixels.size > 0) == (np.uint8, (3,), True)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")  # It reads on past a damaged camera record.
@pytest.mark.parametrize("name", PHOTOS)
def test_a_damaged_photo(tmp_path, name):
    survives(tmp_path / name, PHOTOS[name], use_photo)


MACHINES = {
    "pairs": lambda: mm.SVC(probability=True).fit(X[:18], CLASSES[:18]),
    "linear": lambda: mm.SVC(kernel="linear").fit(X[:18], CLASSES[:18]),
    "two": lambda: mm.NuSVC(kernel="poly").fit(X[:8], CLASSES[:8] > 0),
    "regression": lambda: mm.SVR().fit(X[:8], X[:8, 0]),
}


def use_libsvm_model(path):
    assert len(mm.load(path, n_features=3).predict(X)) == len(X)


@pytest.mark.parametrize("name", MACHINES)
def test_a_damaged_libsvm_model(tmp_path, name):
    save_libsvm(MACHINES[name](), path := tmp_path / "m.model")
    survives(path, path.read_bytes(), use_libsvm_model)
