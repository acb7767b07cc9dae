"""The writers and readers for each kind of source: of its learning state, and of its mixtures."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.base import Source
from ppfdt._learning.sources.counted import Counted
from ppfdt._learning.sources.draws import Draws
from ppfdt._learning.sources.originals import Originals
from ppfdt._learning.sources.sampled import Sampled
from ppfdt._model_file import counted, draws, sampled
from ppfdt._output.container import Arrays, Header
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._scoring.predictor import Predictor


class SourceFormat(NamedTuple):
    """How one kind of source is stored.

    `read_mixtures` takes the record that `write_mixtures` gave. `read` takes the engine's, in which
    that of `write` is under "prior".
    """

    write: Callable[[Any, int], tuple[Header | None, Arrays]]  # a source, at a position
    read: Callable[[Settings, Budget, Predictor, Any, Arrays], Source]
    write_mixtures: Callable[[Any], tuple[Header, Arrays]] | None = None
    read_mixtures: Callable[[Settings, Any, Arrays], FrozenPriors] | None = None
    fewest_components: tuple[int, int] = (0, 0)  # Gaussians and histograms, in its budget


SOURCE_FORMATS: dict[type[Source], SourceFormat] = {
    Originals: SourceFormat(lambda *_: (None, {}), lambda *_: Originals()),
    Draws: SourceFormat(draws.write, draws.read, draws.write_mixtures, draws.read_mixtures, (1, 0)),
    Counted: SourceFormat(
        counted.write, counted.read, counted.write_mixtures, counted.read_mixtures
    ),
    Sampled: SourceFormat(
        sampled.write, sampled.read, sampled.write_mixtures, sampled.read_mixtures, (0, 1)
    ),
}
