"""Makes a few hundred rows take the paths of many millions."""

from mixmargin.backends.cuda import feed
from mixmargin.backends.cuda.kmeans import nearest
from mixmargin.backends.cuda.mixture import step


def screen_all(monkeypatch):
    monkeypatch.setattr(nearest, "WORTH_SCREENING", 0)
    monkeypatch.setattr(step, "WORTH_SCREENING", 0)


def stream(monkeypatch, block_rows=128):
    monkeypatch.setattr(feed, "BLOCK_ROWS", block_rows)
    monkeypatch.setattr(feed, "_fits", lambda *_, **__: False)
