"""How each source is stored: its finished mixtures, and what it needs to go on learning."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.base import Source
from ppfdt._learning.sources.counted import Counted
from ppfdt._learning.sources.draws import Draws
from ppfdt._learning.sources.originals import Originals
from ppfdt._learning.sources.sampled import Sampled
from ppfdt._model_file import counted, priors, sampled
from ppfdt._output.container import Arrays, Header
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._scoring.predictor import Predictor


class Form(NamedTuple):
    """Readers take the header that the writer gave. That of a state is under "prior" in it."""

    write: Callable[[Any, int], tuple[Header | None, Arrays]]  # a source, at a position
    read: Callable[[Settings, Budget, Predictor, Any, Arrays], Source]
    write_mixtures: Callable[[Any], tuple[Header, Arrays]] | None = None
    read_mixtures: Callable[[Settings, Any, Arrays], FrozenPriors] | None = None
    fewest_components: tuple[int, int] = (0, 0)  # Gaussians and histograms, in its budget


FORMS: dict[type[Source], Form] = {
    Originals: Form(lambda *_: (None, {}), lambda *_: Originals()),
    Draws: Form(priors.write, priors.read, priors.write_mixtures, priors.read_mixtures, (1, 0)),
    Counted: Form(counted.write, counted.read, counted.write_mixtures, counted.read_mixtures),
    Sampled: Form(
        sampled.write, sampled.read, sampled.write_mixtures, sampled.read_mixtures, (0, 1)
    ),
}
