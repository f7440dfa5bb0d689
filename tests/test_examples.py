import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "examples").glob("plot_*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_gallery_script_runs_and_draws(script, monkeypatch, tmp_path):
    monkeypatch.delenv("FULL_SIZE", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    plt.switch_backend("agg")
    plt.close("all")
    try:
        runpy.run_path(str(script), run_name="__main__")
        assert any(ax.has_data() for ax in plt.gcf().axes)
        plt.gcf().canvas.draw()
    finally:
        plt.close("all")
