"""The benchmarks' data: public sets from a folder, Fashion-MNIST, and generated sets.

In the folder, ``NAME.npz`` holds ``X`` and, where the set has them, ``y`` and ``n_train``;
``NAME.svm.xz`` is compressed LIBSVM text. Generated sets need no folder and are named by their
recipe: ``"blobs 100000x8 k16"``, ``"classes 20000x30 k2"``, ``"uniform 50000x4"``.
"""

import gzip
import lzma
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_file, make_blobs, make_classification

FASHION = "fashion"
FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")

_RECIPE = re.compile(r"(blobs|classes|uniform) (\d+)x(\d+)(?: k(\d+))?")

SOURCES = {
    "a3": "Kärkkäinen and Fränti 2002; clustering-data-v1",
    "a9a": "Adult (UCI), binarised by Platt 1998; LIBSVM data",
    "a9a.t": "the test part of a9a; LIBSVM data",
    "abalone": "Nash et al. 1994; UCI",
    "acidity": "Crawford et al. 1992; R package mclust",
    "airquality": "Chambers et al. 1983; R package datasets",
    "birch1": "Zhang, Ramakrishnan and Livny 1997; clustering-data-v1",
    "cardio_anomaly": "Ayres-de-Campos et al. 2000; ADBench",
    "codrna": "Uzilov, Keegan and Mathews 2006; LIBSVM data, standardised",
    "cover_anomaly": "Blackard et al.; ADBench",
    "covtype_sub": "Blackard, Dean and Anderson; UCI, the scaled 16% subset of ramp-kits/covertype",
    "diabetes_mclust": "Reaven and Miller 1979; R package mclust",
    "diamonds": "Wickham; R package ggplot2",
    "faithful": "Azzalini and Bowman 1990; R package datasets",
    FASHION: "Fashion-MNIST, Xiao, Rasul and Vollgraf 2017; Debian package dataset-fashion-mnist",
    "galaxies": "Postman, Huchra and Geller 1986; R package MASS",
    "gvhd_pos": "Brinkman et al. 2007; R package mclust",
    "heart_scale": "Statlog (Heart); LIBSVM",
    "heights": "Irizarry; R package dslabs",
    "ijcnn1": "Prokhorov, IJCNN 2001; LIBSVM data",
    "letter": "Frey and Slate 1991; UCI",
    "leukemia": "Golub et al. 1999; LIBSVM data",
    "magic": "Bock et al. 2004; UCI",
    "news_basehock": "Lang's 20 Newsgroups, baseball and hockey; scikit-feature",
    "pendigits": "Alpaydin and Alimoglu; UCI",
    **dict.fromkeys(("s2", "s3", "s4"), "Fränti and Virmajoki 2006; clustering-data-v1"),
    "skin": "Bhatt and Dhall; ADBench",
    "sms": "Almeida and Gómez Hidalgo 2011; UCI, as word counts",
    "spam": "Spambase, Hopkins, Reeber, Forman and Suermondt; UCI",
    **dict.fromkeys(("svmguide1", "svmguide3"), "Hsu, Chang and Lin; LIBSVM data"),
    "thyroid_anomaly": "Quinlan, Garavan Institute; ADBench",
    "unbalance": "Rezaei and Fränti 2016; clustering-data-v1",
    "usps": "Le Cun et al. 1990, Hull 1994; R package ElemStatLearn",
    "w8a": "Platt 1998; LIBSVM data",
    "wholesale": "Cardoso, Abreu 2011; UCI",
}


class Dataset(NamedTuple):
    """Rows in float64 (CSR for LIBSVM text), their targets, and the length of the training part."""

    X: Any
    y: Any = None
    n_train: int | None = None


def standardised(X: np.ndarray) -> np.ndarray:
    """Return X with each column at mean 0 and, unless it is constant, variance 1."""
    spread = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1)


class Datasets:
    """Finds sets by name, and remembers which public ones were used."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._used: set[str] = set()

    def has(self, name: str) -> bool:
        """Tell whether a set can be loaded."""
        return bool(_RECIPE.fullmatch(name) or self._find(name))

    def load(self, name: str) -> Dataset:
        """Return a set. Fashion-MNIST has 60,000 training and 10,000 test rows of pixels in 0..255."""
        if recipe := _RECIPE.fullmatch(name):
            return _generate(recipe[1], int(recipe[2]), int(recipe[3]), int(recipe[4] or 2))
        path = self._find(name)
        if path is None:
            raise FileNotFoundError(f"no set named {name!r}; pass the folder that holds it as --data")
        self._used.add(name)
        if name == FASHION:
            return _read_fashion(path)
        if path.suffix == ".xz":
            with lzma.open(path) as text:
                X, y = load_svmlight_file(text)
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
            return Dataset(X, y)
        with np.load(path) as arrays:
            n_train = int(arrays["n_train"]) if "n_train" in arrays else None
            return Dataset(np.ascontiguousarray(arrays["X"], dtype=np.float64), arrays.get("y"), n_train)

    def credits(self) -> str:
        """Return the sources of the sets that were loaded."""
        named = [f"{name} ({SOURCES.get(name, 'your own file')})" for name in sorted(self._used)]
        return f"\nData: {', '.join(named) or 'generated sets only; pass --data FOLDER for real ones'}."

    def _find(self, name: str) -> Path | None:
        if self._folder is None:
            return None
        paths = [self._folder / f"{name}{end}" for end in (".npz", ".svm.xz")]
        return next(filter(Path.exists, [FASHION_FOLDER] if name == FASHION else paths), None)


def _generate(kind: str, n_rows: int, n_columns: int, n_groups: int) -> Dataset:
    if kind == "uniform":
        return Dataset(np.random.default_rng(0).random((n_rows, n_columns)))
    if kind == "blobs":
        return Dataset(*make_blobs(n_rows, n_columns, centers=n_groups, random_state=0))
    X, y = make_classification(
        n_rows, n_columns, n_informative=n_columns // 2, n_classes=n_groups, flip_y=0.1, random_state=0
    )
    return Dataset(np.ascontiguousarray(standardised(X)), y)


def _read_fashion(folder: Path) -> Dataset:
    def read(content: str, header_bytes: int) -> np.ndarray:
        files = (folder / f"{part}-{content}-ubyte.gz" for part in ("train", "t10k"))
        return np.frombuffer(
            b"".join(gzip.decompress(f.read_bytes())[header_bytes:] for f in files), np.uint8
        )

    return Dataset(
        read("images-idx3", 16).reshape(-1, 784).astype(np.float64), read("labels-idx1", 8), 60_000
    )
