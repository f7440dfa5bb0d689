"""Run the gallery's logistic active-learning study at full size, and save its results.

    python benchmarks/bbvi_active_learning.py

The data are synthetic. The table and the figure go to benchmarks/results/logistic/.
"""

import os
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from scipy.stats import sem

HERE = Path(__file__).parent
SCRIPT = HERE.parent / "examples" / "plot_logistic_active_learning.py"
OUT = HERE / "results" / "logistic"


def main():
    os.environ["FULL_SIZE"] = "1"
    plt.switch_backend("agg")
    study = runpy.run_path(str(SCRIPT))
    OUT.mkdir(parents=True, exist_ok=True)
    study["figure"].savefig(OUT / "active_learning.png", dpi=100)
    curves, tables = study["curves"], []
    for name, accuracies in curves.items():
        columns = {"n_labels": study["n_labels"], "accuracy": accuracies.mean(axis=0)}
        # The arms share each repeat's data, so their differences are paired.
        for other in ("random", "variation ratios"):
            gains, key = accuracies - curves[other], other.replace(" ", "_")
            columns[f"gain_over_{key}"] = gains.mean(axis=0)
            columns[f"standard_error_{key}"] = sem(gains, axis=0)
        tables.append(pd.DataFrame({"arm": name} | columns)[::10])
    table = pd.concat(tables)
    table.round(4).to_csv(OUT / "active_learning.csv", index=False)


if __name__ == "__main__":
    main()
