"""Run ASReview's default model for claims/screening.py, in ASReview's environment.

Reads a job as JSON from standard input, and prints the order of reading for each set of
first rows, up to the point where ``n_wanted`` relevant rows are found.
"""

import json
import sys

import pandas as pd


class Found:
    def __init__(self, n_wanted: int) -> None:
        self.n_wanted = n_wanted

    def stop(self, results: pd.DataFrame, labels: list[int]) -> bool:
        return results["label"].sum() >= self.n_wanted


def main() -> None:
    import asreview
    from asreview.models.models import get_ai_config

    job, config = json.load(sys.stdin), get_ai_config()
    cycle = asreview.ActiveLearningCycle.from_meta(config["value"])
    cycle.n_query = job["batch"]
    X = cycle.transform(pd.DataFrame(job["papers"]))
    orders = []
    for first in job["firsts"]:
        review = asreview.Simulate(
            X,
            job["labels"],
            cycle,
            stopper=Found(job["n_wanted"]),
            skip_transform=True,
            print_progress=False,
        )
        review.label(first)
        review.review()
        orders.append(review._results["record_id"].tolist())
    name = f"ASReview {asreview.__version__}, {config['label']}"
    json.dump({"name": name, "orders": orders}, sys.stdout)


if __name__ == "__main__":
    main()
