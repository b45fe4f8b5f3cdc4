import contextlib
import functools
import hashlib
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import KFold

import mixmargin as mm
from mixmargin.io.model_format import container, schema
from tests.io.examples import CLASSES, EXAMPLES, X, answers

VERSION_1 = Path(__file__).parent / "version_1"


@functools.cache
def fitted(kind):
    return EXAMPLES[kind][0]()


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "SHA256SUMS"}
    return json.loads(members.pop("model.json")), members


def repack(path, document, members, sums=None, compression=zipfile.ZIP_STORED):
    """Write a file by the documented rules, as another program would."""
    members = members | {"model.json": json.dumps(document).encode()}
    lines = (f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members))
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (members | {"SHA256SUMS": sums or "".join(lines)}).items():
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


@pytest.mark.parametrize("kind", EXAMPLES)
def test_a_loaded_model_has_every_attribute_and_gives_identical_answers(tmp_path, kind):
    model, rows = fitted(kind), EXAMPLES[kind][1]
    mm.save(model, tmp_path / "first.mm")
    loaded = mm.load(tmp_path / "first.mm")
    assert answers(loaded, rows) == answers(model, rows)
    assert {name for name in vars(model) if not name.startswith("_")} <= set(vars(loaded))
    mm.save(loaded, tmp_path / "second.mm")
    assert (tmp_path / "second.mm").read_bytes() == (tmp_path / "first.mm").read_bytes()


@pytest.mark.parametrize("kind", EXAMPLES)
def test_a_version_1_file_still_gives_the_answers_it_gave(kind):
    expected = json.loads((VERSION_1 / "answers.json").read_text())[kind]
    found = answers(mm.load(VERSION_1 / f"{kind}.mm"), EXAMPLES[kind][1])
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name][: len(values)], values, rtol=1e-5, atol=1e-5)
        else:
            assert found[name][: len(values)] == values


@pytest.mark.parametrize("kind", EXAMPLES)
def test_a_version_1_file_opens_whole(kind, tmp_path):
    def content(path):
        """Every value of the file, under its place in the document."""
        document, members = unpack(path)
        return dict(leaves(document["model"], members))

    def leaves(node, members, *place):
        if isinstance(node, dict | list):
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                yield from leaves(child, members, *place, key)
        else:
            yield place, members.get(node, node)

    mm.save(mm.load(VERSION_1 / f"{kind}.mm"), tmp_path / "again.mm")
    assert content(VERSION_1 / f"{kind}.mm").items() <= content(tmp_path / "again.mm").items()


def test_the_version_1_files_cover_every_estimator_and_encoder():
    text = "".join(json.dumps(unpack(path)[0]) for path in VERSION_1.glob("*.mm"))
    public = [
        name for name in mm.__all__ if hasattr(getattr(mm, name, None) if name[0].isupper() else 0, "fit")
    ]
    assert len(public) == len(schema.ESTIMATORS)
    for name in public + [record.kind.__name__ for record in schema.ENCODERS]:
        assert f'"type": "{name}"' in text


def test_the_manual_names_every_field_of_the_version_1_files():
    manual = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text(encoding="utf-8")
    names = set()
    for path in VERSION_1.glob("*.mm"):
        with zipfile.ZipFile(path) as archive:
            json.loads(
                archive.read("model.json"), object_hook=lambda node: "type" in node and names.update(node)
            )
    assert len(names) > 50
    assert {name for name in names if f"`{name}`" not in manual} == set()


def test_a_loaded_estimator_can_be_fitted_again(tmp_path):
    model = mm.GaussianMixture(2, means_init=X[:2], fixed=("means",), random_state=np.random.RandomState(0))
    mm.save(model.fit(X), tmp_path / "m.mm")
    np.testing.assert_array_equal(clone(mm.load(tmp_path / "m.mm")).fit(X).means_, X[:2])
    mm.save(mm.SVCSearch(C=[1.0], gamma=[1.0], cv=KFold(3)).fit(X, CLASSES), tmp_path / "s.mm")
    assert mm.load(tmp_path / "s.mm").fit(X, CLASSES).best_params_ == {"C": 1.0, "gamma": 1.0}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mm.SVC(), "not fitted"),
        (lambda: mm.SVC(kernel=lambda a, b: a @ b.T).fit(X, CLASSES), "a model file holds no code"),
        (lambda: {"a": 1}, "a builtins.dict cannot be saved"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(tmp_path, make, message):
    (path := tmp_path / "m.mm").write_text("precious")
    with pytest.raises(ValueError, match=message):
        mm.save(make(), path)
    assert path.read_text() == "precious"


@given(st.data())
def test_a_cut_or_a_flipped_bit_never_gives_another_model(tmp_path_factory, data):
    content, path = bytearray((VERSION_1 / "svr.mm").read_bytes()), tmp_path_factory.mktemp("cut") / "m.mm"
    place = data.draw(st.integers(0, len(content) - 1))
    path.write_bytes(content[:place])
    with pytest.raises(ValueError, match=r"m\.mm is (truncated|not a model file)"):
        mm.load(path)
    content[place] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content)
    with contextlib.suppress(ValueError):  # Some bits of a ZIP file, such as its dates, mean nothing.
        assert answers(mm.load(path), X) == answers(mm.load(VERSION_1 / "svr.mm"), X)


def test_each_kind_of_unsound_file_is_named_with_its_fault(tmp_path, monkeypatch):
    document, members = unpack(VERSION_1 / "svr.mm")
    (tmp_path / "pickle.mm").write_bytes(pickle.dumps(fitted("svr")))
    with zipfile.ZipFile(VERSION_1 / "svr.mm") as archive:
        sums = archive.read("SHA256SUMS")
    repack(tmp_path / "edited.mm", document | {"written_by": "me"}, members, sums)
    repack(tmp_path / "newer.mm", document | {"version": 2}, members)
    repack(tmp_path / "bomb.mm", document, members | {"zeros": bytes(10**6)}, None, zipfile.ZIP_DEFLATED)
    faults = {
        "pickle": "is not a model",
        "edited": "was altered",
        "newer": ".* upgrade",
        "bomb": ".* compressed",
    }
    for name, fault in faults.items():
        with pytest.raises(ValueError, match=f"{name}.mm {fault}"):
            mm.load(tmp_path / f"{name}.mm")
    assert isinstance(mm.load(repack(tmp_path / "sound.mm", document, members)), mm.SVR)
    monkeypatch.setattr(container, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match=r"sound\.mm is too large"):
        mm.load(tmp_path / "sound.mm")


@pytest.mark.parametrize(
    ("kind", "field", "change", "message"),
    [
        ("nu-svc", "n_support_", lambda a: npy(a + 1), "do not fit together"),
        ("nu-svc", "support_vectors_", lambda a: npy(a[:, :2]), "support_vectors_ must have the shape"),
        ("nu-svc", "intercept_", lambda a: npy(a * np.nan), "intercept_: holds a value that is not finite"),
        ("nu-svc", "intercept_", lambda a: npy(a.astype(object)), "intercept_: is not .* array of numbers"),
        (
            "nu-svc",
            "intercept_",
            lambda a: npy(a).replace(b"(3,), }     ", b"(99999999,)}"),
            "header promises",
        ),
        ("svc-precomputed", "support_", lambda a: npy(a + 1000), "support_ points beyond"),
        ("svc-sparse", "support_vectors_.indices", lambda a: npy(a + 1), "not a valid CSR"),
        ("gaussian", "means_", lambda a: npy(a[:2]), r"means_: has shape \(2, 3\), but K is 3"),
        ("gaussian", "precisions_cholesky_", lambda a: npy(-a), "precisions_cholesky_ is not positive"),
    ],
)
def test_shapes_and_indices_are_checked_even_under_valid_checksums(tmp_path, kind, field, change, message):
    document, members = unpack(VERSION_1 / f"{kind}.mm")
    name = functools.reduce(dict.get, field.split("."), document["model"])
    members[name] = change(np.load(io.BytesIO(members[name])))
    with pytest.raises(ValueError, match=f"m.mm does not hold a valid model: .*{message}"):
        mm.load(repack(tmp_path / "m.mm", document, members))


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node[:3]):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.filterwarnings("ignore:X has feature names")  # A model is sound without its names.
@settings(max_examples=300)
@given(st.sampled_from(list(EXAMPLES)), st.data())
def test_any_value_in_any_field_gives_a_working_model_or_a_refusal(tmp_path_factory, kind, data):
    document, members = unpack(VERSION_1 / f"{kind}.mm")
    found = list(places(document))
    node, key = found[data.draw(st.integers(0, len(found) - 1))]
    node[key] = data.draw(st.sampled_from([None, True, -1, 10**30, 0.0, "x", [], [[]], {}, "arrays/0.npy"]))
    with contextlib.suppress(ValueError):
        model = mm.load(repack(tmp_path_factory.getbasetemp() / "fuzzed.mm", document, members))
        rows = EXAMPLES[kind][1]
        assert len(model.predict(rows)) == len(rows)
