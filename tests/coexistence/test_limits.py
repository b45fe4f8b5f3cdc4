"""Sizes that cannot work are refused before the allocation, with the limit named."""

import json
import os
import re
import struct
import sys
import zlib

import pytest

from tests.coexistence.estimators import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limit on address space")

UNDER_A_CAP = """
import json, resource
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
import numpy as np, mixmargin as mm
from mixmargin import workflows
tall, wide = (np.random.default_rng(0).normal(size=shape) for shape in [(40_000, 2), (100, 5000)])
outcomes = {{}}
for job in {jobs}:
    try:
        outcomes[job] = str(eval(job))
    except (MemoryError, ValueError) as error:
        outcomes[job] = str(error)
# Not ru_maxrss, which starts at the peak of the process that launched this one.
peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(json.dumps([outcomes, 1024 * int(peak)]))
"""
AVAILABLE = r"would take [\d.]+ GB of memory, and [\d.]+ GB is available"


def empty_png(side):
    """Return a picture's header, with none of the pixels that it promises."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT", b"IEND"]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_under_a_cap_of_two_gigabytes(tmp_path):
    (tmp_path / "huge.png").write_bytes(empty_png(50_000))
    (tmp_path / "large.png").write_bytes(empty_png(10_000))
    (tmp_path / "far.svm").write_text("".join(f"{n % 2} 2000000000:{n % 2 + n / 99}\n" for n in range(20)))
    header = "svm_type epsilon_svr\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 0\nSV\n"
    (tmp_path / "far.model").write_text(header + "2 2000000000:3\n")
    expected = {
        "mm.SVC(kernel=np.inner).fit(tall, tall[:, 0] > 0)": f"40,000 x 40,000 matrix {AVAILABLE}",
        "mm.kernels.RBF()(tall)": f"40,000 x 40,000 matrix {AVAILABLE}",
        "mm.kernels.check_kernel(np.dot, tall)": "at most 5,000 points",
        "mm.kernels.Polynomial(3).feature_map(wide)": "limit .* is 1,000,000",
        "mm.kernels.Polynomial(100).feature_map(tall)": "limit is 100,000,000",
        "mm.kernels.Polynomial(900_000).feature_map([1])": "limit .* is 20,000,000",
        "mm.GaussianMixture(20).fit(wide)": AVAILABLE,
        f"workflows.image('{tmp_path}/huge.png')": "more than 120 megapixels",
        f"workflows.image('{tmp_path}/large.png')": f"10,000 x 10,000 pixels, {AVAILABLE}",
        # These only look large.
        f"workflows.classify('{tmp_path}/far.svm').summary.facts['accuracy']": r"^1\.0$",
        f"mm.load('{tmp_path}/far.model').coef_.data": r"^\[6\.\]$",
    }
    # Threads and Arrow's allocator reserve address space that they do not use.
    frugal = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    outcomes, peak = json.loads(run_python(UNDER_A_CAP.format(jobs=list(expected)), env=os.environ | frugal))
    assert {job: text for job, text in outcomes.items() if not re.search(expected[job], text)} == {}
    assert peak < 10**9
