"""The one wording of what a noise guarantees."""

from collections.abc import Sequence


def guarantee(
    epsilon: float | None,
    label_epsilon: float | None,
    category_epsilon: float | None,
    cleared: Sequence[object] = (),
    has_label: bool = True,
) -> str:
    """State a record's guarantee. `epsilon` is its total, with `label_epsilon` in it.

    `cleared` are the columns, other than the label, that leave without noise.
    """
    if epsilon is None:
        said = "There is no epsilon for the row: additive noise is not differential privacy."
        if category_epsilon is not None:
            said += f" The randomised categories alone have epsilon {category_epsilon:g}."
        if label_epsilon is not None:
            said += f" The label's report alone has epsilon {label_epsilon:g}."
    elif label_epsilon is not None:
        said = (
            f"Epsilon is {epsilon:g} for {'the rest of a' if cleared else 'a whole'} record: "
            f"{epsilon - label_epsilon:g} for its features and {label_epsilon:g} for its label."
        )
    else:
        said = f"Epsilon is {epsilon:g} for all the {'other ' * bool(cleared)}features of a row."
    if label_epsilon is None and has_label:
        said += " The label is in the clear."
    if cleared:
        more = f" and {len(cleared) - 10:,} more" * (len(cleared) > 10)
        said = f"No noise protects {', '.join(map(repr, cleared[:10]))}{more}. {said}"
    return said


def count_guarantee(epsilon: float, delta: float) -> str:
    """State the guarantee of noisy counts."""
    return (
        f"Epsilon is {epsilon:g} and delta is {delta:g} for adding or removing a row, label "
        "included. No row leaves. Each further release of a row spends that again."
    )
