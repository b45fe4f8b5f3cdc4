"""What mixmargin asks of the process that it runs in, each in a fresh interpreter."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import mixmargin
from tests.coexistence.estimators import run_python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and users")

SETTINGS = """
import csv, gc, logging, os, random, signal, sys, tempfile, threading, warnings
import matplotlib.figure, numba, numpy, pandas, PIL.Image, pyarrow, scipy.stats, sympy, threadpoolctl
import sklearn.cluster, sklearn.datasets, sklearn.model_selection

def settings():
    return {
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "collector": (gc.isenabled(), gc.get_threshold()),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), sys.excepthook),
        "signals": signal.getsignal(signal.SIGINT),
        "threads": threading.enumerate(),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "generators": (random.getstate(), numpy.random.get_state()[1].tolist(), numpy.random.get_state()[2]),
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "denormals": numpy.float64(5e-324) * 2 > 0,
        "pools": threadpoolctl.threadpool_info(),
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "scikit-learn": sklearn.get_config(),
        "matplotlib": (dict(dict.items(matplotlib.rcParams)), "matplotlib.pyplot" in sys.modules),
        "files": (csv.field_size_limit(), PIL.Image.MAX_IMAGE_PIXELS, pyarrow.cpu_count()),
    }

before = settings()
import mixmargin as mm
from mixmargin import workflows
from tests.coexistence.estimators import ESTIMATORS, X, answers
for estimator in ESTIMATORS:
    answers(estimator)
with tempfile.TemporaryDirectory() as folder:
    workflows.cluster(X, k=2).write_output(f"{folder}/t.csv")
    result = workflows.classify(f"{folder}/t.csv", "cluster")
    result.write_report(f"{folder}/t.html")
    result.save_model(f"{folder}/t.mm")
    workflows.predict(f"{folder}/t.mm", f"{folder}/t.csv")
    mm.explain.svm([[0, 1], [-1, 3], [1, 3]], [-1, 1, 1]).save(f"{folder}/t.png")
    workflows.image(f"{folder}/t.png", k=2)
print(*(name for name, value in settings().items() if value != before[name]))
"""


def test_no_global_setting_changes():
    assert run_python(SETTINGS).split() == []


def test_an_import_leaves_the_garbage_collector_as_the_program_set_it():
    code = """
import gc, weakref, mixmargin as mm
class Cycle: pass
cycle = Cycle(); cycle.own = cycle; alive = weakref.ref(cycle); del cycle
mm.NotSeparableError; gc.collect(); print(gc.isenabled(), alive() is None)
gc.disable(); mm.kernels; print(not gc.isenabled())
del mm.NotSeparableError
gc.enable(); gc.freeze(); mm.NotSeparableError; print(gc.get_freeze_count() > 1000)
"""
    assert run_python(code).split() == ["True"] * 4


def test_a_fit_imports_no_library_that_only_other_jobs_need():
    code = "import sys, mixmargin as mm; mm.SVC().fit([[0], [1]], [0, 1]); mm.KMeans(1).fit([[0]])"
    loaded = set(run_python(f"{code}; print(*sys.modules)").split())
    assert "numba" in loaded
    assert not loaded & {"dask", "jinja2", "matplotlib", "sympy", "torch", "triton", "typer"}


@on_linux
def test_a_read_only_install_without_a_home_compiles_in_memory(tmp_path):
    package = tmp_path / "mixmargin"
    shutil.copytree(Path(mixmargin.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    before = sorted(tmp_path.rglob("*"))
    # Root writes where it likes, so it becomes nobody, who may still read an interpreter in root's home.
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    as_nobody += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    code = "import mixmargin as mm; print(mm.__file__, mm.KMeans(2).fit([[0], [1], [9]]).inertia_)"
    folders = [tmp_path, *filter(Path.is_dir, before)]
    for folder in folders:
        folder.chmod(0o555)
    try:
        printed = run_python(
            code,
            prefix=as_nobody if os.geteuid() == 0 else [],
            cwd=tmp_path,
            env={
                "HOME": str(tmp_path),
                "PATH": os.environ["PATH"],
                "PYTHONWARNINGS": "error::RuntimeWarning",
            },
        )
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert printed.split() == [str(package / "__init__.py"), "0.5"]
    assert sorted(tmp_path.rglob("*")) == before
