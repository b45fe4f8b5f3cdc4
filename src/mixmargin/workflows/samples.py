"""Two real tables that come with scikit-learn, as CSV files."""

from sklearn import datasets

from mixmargin.io.streams import PathLike
from mixmargin.io.writing import write_table
from mixmargin.prepare.table import Table

_SAMPLES = {
    "iris": (datasets.load_iris, "species", "Measurements of 150 irises (Anderson 1935; Fisher 1936)."),
    "tumours": (
        datasets.load_breast_cancer,
        "diagnosis",
        "Cell nuclei of 569 breast tumours (Wolberg, Street and Mangasarian 1995).",
    ),
}


def write_sample(name: str, path: PathLike) -> str:
    """Write the table ``"iris"`` or ``"tumours"``, and return a sentence that credits it."""
    load, target, credit = _SAMPLES[name]
    data = load()
    table = Table.from_columns(dict(zip(data.feature_names, data.data.T, strict=True)))
    write_table(path, [(table, {target: data.target_names[data.target]})])
    return credit
