import re
import subprocess
import sys

from tests.docs.manual import ROOT


def test_every_kernel_compiles_for_an_h100_within_any_cards_shared_memory(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    command = [sys.executable, "-m", "tests.cuda.compile_kernels", "90", "--quick"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    source = "".join(path.read_text() for path in (ROOT / "src/mixmargin/backends/cuda").rglob("*.py"))
    assert set(re.findall(r"sm_90 (\w+)", ended.stdout)) == set(re.findall(r"@kernel\ndef (\w+)", source))
