"""The table-driven walks against a slow one, on the values that their tricks could get wrong."""

import numpy as np
import pytest
from support import EAGER, nodes, slow_leaves, with_gaps

from ppfdt import PPFDTClassifier


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("missing_share", [0, 0.1])
@pytest.mark.parametrize("cut", [0.0, -0.0, 1e-46, -1e-46, 0.1, -0.1, 7.0, -7.0, 1e39, -1e39])
def test_values_around_a_cut_take_the_side_that_a_comparison_gives(dtype, missing_share, cut):
    X = np.random.default_rng(0).normal(size=(1000, 1))
    model = PPFDTClassifier(max_depth=1, **EAGER).fit(X, X[:, 0] > 0)
    nodes(model)["nodes"]["cuts"][0] = cut
    limits = np.finfo(dtype)
    near = np.array([np.clip(cut, float(limits.min), float(limits.max))], dtype)
    special = np.array([0, limits.smallest_subnormal, 62, 63, 2**52, limits.max], dtype)
    values = [near, np.nextafter(near, limits.min), np.nextafter(near, limits.max)]
    rows = with_gaps(
        np.tile(np.concatenate([*values, special, -special]), 4)[:, None], missing_share
    )
    assert rows.dtype == dtype
    np.testing.assert_array_equal(model.apply(rows), slow_leaves(model, rows))


@pytest.mark.parametrize("first_code", [0, 55, 200])
def test_categories_with_high_codes_take_their_side(first_code):
    random = np.random.default_rng(0)
    # Categories are coded in order of arrival, so those that matter come after some that do not.
    codes = np.append(np.arange(first_code), first_code + random.integers(12, size=20_000))
    X = np.column_stack([codes, random.normal(size=len(codes))])
    y = (codes % 3 == 0) ^ (X[:, 1] > 0.8)
    model = PPFDTClassifier(categorical_features=[0], **EAGER).fit(X, y)
    assert nodes(model)["members"].max() > first_code
    rows = with_gaps(X[:1000], 0.05)
    encoded = model._learner.schema.encode(rows)
    np.testing.assert_array_equal(model.apply(rows), slow_leaves(model, encoded))
