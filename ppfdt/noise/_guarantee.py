"""The one wording of what a noise guarantees."""


def guarantee(
    epsilon: float | None, label_epsilon: float | None, category_epsilon: float | None
) -> str:
    """State a record's guarantee. `epsilon` is its total, with `label_epsilon` in it."""
    if epsilon is not None and label_epsilon is not None:
        return (
            f"Epsilon is {epsilon:g} for a whole record: {epsilon - label_epsilon:g} for its "
            f"features and {label_epsilon:g} for its label."
        )
    if epsilon is not None:
        return f"Epsilon is {epsilon:g} for all the features of a row. The label is in the clear."
    said = "There is no epsilon for the row: additive noise is not differential privacy."
    if category_epsilon is not None:
        said += f" The randomised categories alone have epsilon {category_epsilon:g}."
    if label_epsilon is None:
        return f"{said} The label is in the clear."
    return f"{said} The label's report alone has epsilon {label_epsilon:g}."
