"""The manual's examples run as they are written, its links lead somewhere, and it names every public name."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_sample_image

from tests.docs.manual import ILLUSTRATED, PAGES, ROOT, blocks, run

PUBLIC = ["mixmargin"] + [
    f"mixmargin.{name}" for name in ("explain", "io", "kernels", "plot", "prepare", "svm", "workflows")
]
# The GPU's guide runs with the GPU's tests.
GUIDES = [page for page in PAGES if page.name != "gpu.md" and {"python", "sh"} & dict(blocks(page)).keys()]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """Work in a folder with the files that the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    amounts = np.exp(random.normal(np.repeat([[3, 1], [5, 3]], 60, axis=0), 0.3)).round(2)
    customers = pd.DataFrame(amounts, columns=["spend", "basket"])
    customers.to_csv("readings.csv", index=False)
    customers.assign(notes="called", churned=np.repeat(["yes", "no"], 60)).to_csv(
        "customers.csv", index=False
    )
    cells, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    tumours = cells.iloc[::5, :4].assign(ward="east", diagnosis=benign.map({0: "malignant", 1: "benign"}))
    tumours.to_csv("tumours.csv", index=False)
    tumours.drop(columns="diagnosis").to_csv("new.csv", index=False)
    lines = [f"ham\tsee you at {n}\nspam\twin {n} prizes now\n" for n in range(15)]
    Path("messages.tsv").write_text("".join(lines))
    Image.fromarray(load_sample_image("china.jpg")[::8, ::8]).save("beach.jpg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_page_runs_as_written(page, readers_folder):
    run(page)
    if page in ILLUSTRATED:
        shown = set(re.findall(r"!\[.*\]\((.*)\)", page.read_text(encoding="utf-8")))
        assert shown == {path.as_posix() for path in Path().glob("images/*")}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def public_objects():
    found = {
        f"{home}.{name}": getattr(import_module(home), name)
        for home in PUBLIC
        for name in import_module(home).__all__
    }
    return {name: thing for name, thing in found.items() if callable(thing)}


def test_every_public_name_is_in_the_reference():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.rst"))
    modules, names = (re.findall(rf"auto{kind}:: ([\w.]+)", text) for kind in ("module", r"(?!module)\w+"))
    listed = {name.rpartition(".")[2] for name in names}
    parts = (name.rpartition(".") for name in public_objects())
    assert [name for home, _, name in parts if home not in modules and name not in listed] == []


def test_every_public_name_and_method_is_documented():
    lacking = []
    for name, thing in public_objects().items():
        members = inspect.getmembers(thing) if inspect.isclass(thing) else []
        members = [(f"{name}.{key}", member) for key, member in members if not key.startswith("_")]
        for label, member in [(name, thing), *members]:
            is_ours = str(getattr(getattr(member, "fget", member), "__module__", "")).startswith("mixmargin")
            if is_ours and not inspect.getdoc(member):
                lacking.append(label)
    assert lacking == []
