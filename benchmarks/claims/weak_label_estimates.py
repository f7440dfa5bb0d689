"""What do weak labels save ``estimate``, and do its intervals still cover?

    python -m benchmarks.claims.weak_label_estimates --data DATA

The truth is the table's own shares. Each of 200 runs draws a new audit of 200 rows, and
calls the functions behind the command, with the default text model and no other true
label. ``source_covers`` is for the interval of the source's own accuracy. The shrinkage
of the model's weights was chosen on Banking77. A label's worth compares the audit alone
with the command, summed over the classes:

- by error: the squared errors of the estimates. The audit's own is known exactly.
- by width: the squared widths of the intervals. The audit's own is Wilson's, with the
  finite-population correction.

Data: stances on global warming (Luo, Card and Jurafsky 2020) with GPT-4o's answers, and
Banking77's test split (PolyAI) with a GPT model's (Stogiannidis et al. 2023). For the
files and the address, see weak_labels/classification.py.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.shared.arguments import data_file, make_parser
from skbayes_al.labeling import Classes, Job, Session
from skbayes_al.labeling._claims import estimates, sample, score_sources
from skbayes_al.labeling._model import CrossFit

SOURCES = {"stance": ["gpt4o", "gpt4o_confidence"], "banking77": ["gpt_a"]}
Z = stats.norm.ppf(0.975)


def open_pool(frame: pd.DataFrame, columns: list[str], folder: Path) -> Session:
    frame[["text", *columns]].to_csv(path := folder / "pool.csv", index=False)
    session = Session(Job(path, weak_labels=columns[:1], weak_confidences=columns[1:]))
    session.embed()
    return session


def run(session: Session, y: np.ndarray, n: int, seed: int) -> dict[str, float]:
    order, names = np.random.default_rng([n, seed]).permutation(len(y)), sorted(set(y))
    drawn, Y = np.argsort(order) < n, y[:, None] == np.array(names, dtype=object)
    answers = replace(
        session.answers,
        label=np.where(drawn, y, ""),
        reason=np.where(drawn, "audit", "").astype(object),
    )
    now = replace(session.now(), answers=answers, order=order)
    audit, truth = sample(now), Y.mean(axis=0)
    frame = estimates(now, audit, Classes, CrossFit(session.model), None).frame
    value, low, high = frame.set_index("name").loc[names].to_numpy()[:, 1:4].T
    p, k = Y[drawn].mean(axis=0), Z**2 * (len(y) - n) / (n * (len(y) - 1))
    (source,), (said,) = score_sources(now, audit), now.weak.labels.values()
    accuracy = 100 * np.mean((said == y)[said != ""])
    return {
        "covers": 100 * np.mean((low - 1e-12 <= truth) & (truth <= high + 1e-12)),
        "source_covers": 100 * (source.right.low <= accuracy <= source.right.high),
        "width": ((high - low) ** 2).sum(),
        "plain_width": (4 * (k * p * (1 - p) + k**2 / 4) / (1 + k) ** 2).sum(),
        "error": ((value - truth) ** 2).sum(),
        "plain_error": (truth * (1 - truth)).sum() * k / Z**2,
    }


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--sets", nargs="+", default=list(SOURCES))
    parser.add_argument("--labels", nargs="+", type=int, default=[200])
    parser.add_argument("--runs", type=int, default=200)
    args, lines = parser.parse_args(), []
    for name in args.sets:
        file = data_file(args.data, f"weak/{name}.csv.gz")
        frame = pd.read_csv(file, dtype=str, na_filter=False)
        with TemporaryDirectory() as folder:
            session = open_pool(frame, SOURCES[name], Path(folder))
        y = frame["truth"].to_numpy(object)
        for n in args.labels:
            runs = pd.DataFrame([run(session, y, n, seed) for seed in range(args.runs)])
            mean = runs.astype(float).mean()
            line = {"set": name, "labels": n, "runs": args.runs}
            line |= mean[["covers", "source_covers"]].to_dict()
            line["covers_se"] = runs["covers"].sem()
            line["worth_by_width"] = mean["plain_width"] / mean["width"]
            line["worth_by_error"] = mean["plain_error"] / mean["error"]
            spread = runs["error"].astype(float).sem() / mean["error"]
            line["worth_se"] = spread * line["worth_by_error"]
            lines.append(line)
            print(pd.DataFrame(lines[-1:]).round(2).to_string(index=False), flush=True)
    pd.DataFrame(lines).round(2).to_csv(args.out / "shares.csv", index=False)


if __name__ == "__main__":
    main()
