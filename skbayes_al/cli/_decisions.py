"""Saying what `--max-error` has accepted, and what would let it accept more."""

import math
from collections.abc import Sequence

import pandas as pd

from .._utils import count
from ..labeling import CHECK, Outcomes, Session, rows_to_pass
from ._printing import say


def say_decisions(
    frame: pd.DataFrame, threshold: float, audits: Sequence[Outcomes], max_error: float
) -> None:
    """Make the promise for the model's answers, or say why there is none."""
    decisions = frame.loc[frame["source"] == "model", "decision"]
    rate, n_check = f"{100 * max_error:g}%", int((decisions == CHECK).sum())
    if not len(decisions):
        return
    if math.isinf(threshold):
        say(
            f"The audit can't show that any of the model's answers are wrong less than "
            f"{rate} of the time, so all are marked check."
        )
        return
    which = f" with a confidence of {threshold:.3g} or more" if threshold else ""
    say(
        f"Under decision, {len(decisions) - n_check:,} of the model's answers{which} "
        f"are marked accept, and {n_check:,} check: those need a person. With 95% "
        f"certainty, those accepted are wrong at most {rate} of the time, on rows like "
        f"the {len(audits[0].right):,} audited. That is over all classes together."
    )


def say_how_to_pass(
    session: Session, audits: Sequence[Outcomes], max_error: float
) -> None:
    """Forecast the labels that would let answers be accepted."""
    if not session.sample().is_whole:
        say("First make the audit whole, as said above.")
        return
    n_more, n_open = rows_to_pass(audits[0], max_error), session.status().n_open
    if audits[0].design_effect > 1.5:
        n_groups = count(round(len(audits[0].right) / audits[0].design_effect), "group")
        say(f"The audit is worth about {n_groups}. It takes rows of many more groups.")
    elif n_more is None or n_more >= n_open:
        say(
            "A larger audit is unlikely to change that. Label more picks to improve "
            "the model, or allow more errors."
        )
    else:
        say(
            f"About {n_more:,} more audit rows may change that: suggest -n 0 --audit "
            f"{n_more}. The certainty holds however often you enlarge the audit."
        )
