from tests.docs.manual import ROOT, run


def test_the_guide_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "mm" in run(ROOT / "docs" / "gpu.md")
