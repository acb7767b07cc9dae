"""Sources: for each kind of noise, the way from what owners send to the trees' training rows.

`Originals`   no noise, or the threshold rule: the rows as they are
`Draws`       additive noise: a posterior draw of each row's original
`Sampled`     rows that send a few columns: synthetic rows, from a mixture fitted to them
`Counted`     noisy counts: likewise

`base` has the interface.
"""

from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.base import Source
from ppfdt._learning.sources.counted import Counted
from ppfdt._learning.sources.draws import Draws
from ppfdt._learning.sources.originals import Originals
from ppfdt._learning.sources.sampled import Sampled


def source_for(settings: Settings) -> type[Source]:
    """Give the class of source for a stream's noise and method."""
    if settings.channel.counted_bins:
        return Counted
    if settings.channel.sampling:
        return Sampled
    return Draws if settings.restored else Originals
