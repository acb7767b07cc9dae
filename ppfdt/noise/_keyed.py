"""Randomise a table repeatably, a column at a time, with each cell's own bits from `_repeatable`.

Each `context` here is part of the format that docs/noise.md sets out, so none may change.
"""

from functools import partial

import numpy as np

from .._input.categories import composed
from .._input.names import find_columns
from .._input.tables import Coded
from . import _discrete
from ._channel import Channel, Sampling
from ._keystream import Keystream
from ._owner_table import OwnerTable, public_array
from ._randomiser import Randomiser
from ._repeatable import KeyedRows, canonical_values
from ._sampled_categories import codes_without_none, sampled_responses, without_none
from ._spec import NoiseSpec


def column_tags(noise: NoiseSpec, batch: OwnerTable) -> list[str]:
    """Give the text that stands for each column when its key is derived.

    That is its name, or its position if the noise goes by position.
    """
    names = batch.names
    if noise._order is None:
        if noise._has_positional_settings():
            names = None
    else:
        is_matched_by_name = bool(find_columns(noise._order, names, "the noise was made for"))
        if not is_matched_by_name and len(noise._order) == batch.n_columns:
            names = noise._order
    tags = [composed(str(name)) for name in names or range(batch.n_columns)]
    if len(set(tags)) < len(tags):  # the two columns would share their random bits
        repeated = next(name for name in tags if tags.count(name) > 1)
        raise ValueError(f"Two columns are named {repeated!r}, in different spellings. Rename one.")
    return tags


def randomise(
    noise: NoiseSpec,
    batch: OwnerTable,
    channel: Channel,
    randomiser: Randomiser,
    keyed: KeyedRows,
    tags: list[str],
) -> dict[int, Coded]:
    """Replace `batch.values` by their reports, and give the randomised responses by column.

    `tags` are the `column_tags`.
    """
    sampling = channel.sampling
    is_sent = _pick_columns(noise, batch, sampling, keyed, tags) if sampling else {}

    for k, j in enumerate(batch.numeric.tolist()):
        rows = np.flatnonzero(is_sent[j]) if sampling else slice(None)
        low = channel.low[j]
        high = channel.high[j]
        values = canonical_values(batch.values[rows, k], randomiser.key_resolution(k), low, high)
        context = [tags[j], noise._kind, low, high, *randomiser.key_parameters(k)]
        sampler = partial(randomiser.sample, columns=k)
        outputs = keyed.draw(sampler, context, randomiser.encode(values, k), rows)
        if sampling:
            batch.values[:, k] = np.nan
        batch.values[rows, k] = randomiser.decode(outputs, k)

    responses = {}
    for j, (categories, keep) in channel.responses.items():
        if sampling:
            sent_rows = np.flatnonzero(is_sent[j])
            responses[j] = _respond_sampled(noise, batch, j, categories, keyed, tags[j], sent_rows)
        else:
            codes = keyed.respond(tags[j], batch.matched(j, categories).codes, categories, keep)
            responses[j] = public_array(categories), codes
    return responses


def _pick_columns(
    noise: NoiseSpec, batch: OwnerTable, sampling: Sampling, keyed: KeyedRows, tags: list[str]
) -> dict[int, np.ndarray]:
    """Give, for each covered column's position, the mask of the rows that send it."""
    columns = sorted(batch.covered, key=lambda j: tags[j])
    features_epsilon = float(noise._column_epsilon(len(columns)) * sampling.reported)  # exact

    def pick(streams: Keystream, zeros: np.ndarray) -> np.ndarray:
        return _discrete.pick_columns(streams, len(zeros), len(columns), sampling.reported)

    # No value keys the choice, or a change of value would show and would send further columns.
    context = [[tags[j] for j in columns], "columns", features_epsilon, sampling.reported]
    picks = keyed.draw(pick, context, np.zeros(batch.n_rows))
    return dict(zip(columns, picks.T, strict=True))


def _respond_sampled(
    noise: NoiseSpec,
    batch: OwnerTable,
    j: int,
    listed: tuple,
    keyed: KeyedRows,
    tag: str,
    rows: np.ndarray,
) -> Coded:
    """Give the randomised responses of column `j`, which only `rows` send.

    The format never sends None as a category, even if it is `listed`.
    """
    categories = without_none(listed)
    keep = _discrete.keep_probability(noise._column_epsilon(len(batch.covered)), len(categories))
    true_codes = codes_without_none(batch.matched(j, listed).codes[rows], listed)
    is_none = true_codes == len(categories)
    if is_none.any():
        true_codes[is_none] = -1
        noise._warn_once(
            f"Under a key, a missing value in {batch.describe_column(j)} is sent as a category "
            "drawn uniformly, so that exports repeat. To have missing values learnt, fill them "
            "with a category of their own."
        )
    codes = keyed.respond(tag, true_codes, categories, keep, rows)
    return sampled_responses(categories, codes, rows, batch.n_rows)
