"""Does BALD with a Bayesian logistic regression beat variation ratios and random?

    python -m benchmarks.thesis.logistic_study

This is examples/plot_logistic_active_learning.py at the thesis's full size: ten
synthetic features, one label a step and 50 repeats. The BALD arm is our addition. The
other two arms use scikit-learn's regression, with the matching penalty. Gains are
paired by repeat, with standard errors. There is no ``--data``.
"""

import os
import runpy

import matplotlib.pyplot as plt
import pandas as pd
from scipy.stats import sem

from benchmarks.shared.arguments import ROOT, make_parser

SCRIPT = ROOT / "examples" / "plot_logistic_active_learning.py"


def main():
    args = make_parser(__doc__, __file__, data=None).parse_args()
    os.environ["FULL_SIZE"] = "1"
    plt.switch_backend("agg")
    study = runpy.run_path(str(SCRIPT))
    study["figure"].savefig(args.out / "curves.png", dpi=100)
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
    table.round(4).to_csv(args.out / "curves.csv", index=False)


if __name__ == "__main__":
    main()
