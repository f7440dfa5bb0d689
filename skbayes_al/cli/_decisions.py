"""Reporting what `--max-error` has accepted, and how to accept more."""

import math
from collections.abc import Sequence

import pandas as pd

from .._utils import count
from ..labeling import CHECK, LARGE_DESIGN_EFFECT, Outcomes, Session, rows_to_pass
from ._printing import say


def say_decisions(
    frame: pd.DataFrame, threshold: float, audits: Sequence[Outcomes], max_error: float
) -> None:
    """State the error guarantee for the model's answers, or why there is none."""
    decisions = frame.loc[frame["source"] == "model", "decision"]
    rate, n_check = f"{100 * max_error:g}%", int((decisions == CHECK).sum())
    if not len(decisions):
        return
    if math.isinf(threshold):
        say(
            f"The audit can't show an error rate under {rate}, even for the model's "
            "most confident answers, so all are marked check."
        )
        return
    which = f" with a confidence of {threshold:.3g} or more" if threshold else ""
    say(
        f"In the decision column, {len(decisions) - n_check:,} of the model's "
        f"answers{which} are marked accept, and {n_check:,} check: those need a "
        f"person. With 95% certainty, those accepted are wrong at most {rate} of the "
        f"time, on rows like the {len(audits[0].right):,} audited. That is the overall "
        "rate: a single class may do worse."
    )


def say_how_to_pass(
    session: Session, audits: Sequence[Outcomes], max_error: float
) -> None:
    """Forecast the labels that would let answers be accepted."""
    if not session.sample().is_complete:
        say("First complete the audit, as described above.")
        return
    n_more, n_open = rows_to_pass(audits[0], max_error), session.status().n_open
    if audits[0].design_effect > LARGE_DESIGN_EFFECT:
        n_groups = count(round(len(audits[0].right) / audits[0].design_effect), "group")
        say(
            f"The audit is worth only about {n_groups}. It needs rows from many more "
            "groups."
        )
    elif n_more is None or n_more >= n_open:
        say(
            "A larger audit is unlikely to change that. Label more suggested rows to "
            "improve the model, or raise --max-error."
        )
    else:
        say(
            f"About {n_more:,} more audit rows may change that: suggest -n 0 --audit "
            f"{n_more}. The guarantee holds however often you enlarge the audit."
        )
