"""The sentences that state a noise's privacy guarantee, for the command line and the audit."""

from collections.abc import Sequence


def guarantee(
    epsilon: float | None,
    label_epsilon: float | None,
    category_epsilon: float | None,
    cleared: Sequence[object] = (),
    has_label: bool = True,
) -> str:
    """State a row's guarantee. `epsilon` is its total, with `label_epsilon` in it.

    `cleared` are the columns, other than the label, that leave without noise.
    """
    if epsilon is None:
        text = "There is no epsilon for the row: additive noise is not differential privacy."
        if category_epsilon is not None:
            text += f" The randomised categories alone have epsilon {category_epsilon:g}."
        if label_epsilon is not None:
            text += f" The label's report alone has epsilon {label_epsilon:g}."
    elif label_epsilon is not None:
        scope = "the rest of a row" if cleared else "a whole row"
        text = (
            f"Epsilon is {epsilon:g} for {scope}: "
            f"{epsilon - label_epsilon:g} for its features and {label_epsilon:g} for its label."
        )
    else:
        scope = "all the other features" if cleared else "all the features"
        text = f"Epsilon is {epsilon:g} for {scope} of a row."
    if label_epsilon is None and has_label:
        text += " The label is in the clear."
    if cleared:
        shown = ", ".join(map(repr, cleared[:10]))
        if len(cleared) > 10:
            shown += f" and {len(cleared) - 10:,} more"
        text = f"No noise protects {shown}. {text}"
    return text


def count_guarantee(epsilon: float, delta: float) -> str:
    """State the guarantee of noisy counts."""
    return (
        f"Epsilon is {epsilon:g} and delta is {delta:g} for adding or removing a row, label "
        "included. No row leaves. Each further release of a row spends that again."
    )
