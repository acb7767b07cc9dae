"""Where a model's training rows and its mixtures come from. `base` has the interface."""

from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.base import Source
from ppfdt._learning.sources.counted import Counted
from ppfdt._learning.sources.draws import Draws
from ppfdt._learning.sources.originals import Originals
from ppfdt._learning.sources.sampled import Sampled


def source_for(settings: Settings) -> type[Source]:
    if settings.channel.counted_bins:
        return Counted
    if settings.channel.sampling:
        return Sampled
    return Draws if settings.restored else Originals
