"""`Budget`: the most of each thing that a model may hold. `plan` derives it from the memory cap."""

from dataclasses import dataclass

from ppfdt._learning.settings import Settings
from ppfdt._learning.tuning import MIN_ROWS
from ppfdt._priors.histogram.mixture import table_bytes
from ppfdt._priors.histogram.tuning import MAX_COMPONENTS

MB = 2**20


@dataclass(frozen=True)
class Budget:
    """A model's size limits. Its source sets the first five, and `plan` the others.

    The names of the fields are keys in model files.
    """

    warm_up: int  # rows held back at the start
    window: int = 0  # recent rows that priors may be fitted to; under sampling, distinct reports
    block: int = 8  # the side of a covariance block
    components: int = 0  # per class, in the Gaussian mixture
    histograms: int = 0  # the same in the histogram mixture, which 0 leaves out
    nodes: int = 0  # per tree, as are the next two
    slots: int = 0  # leaves with counters
    pool_bytes: int = 0  # that nodes, slots and the values of search trees share
    places: int = 0  # a tree's `max_effect_rows`: rare categories with an effect, per column


def held_row_bytes(settings: Settings) -> int:
    """Give the size of one held row: float64 features, an int32 label and a float64 weight."""
    return 8 * len(settings.categorical) + 12


def rows_within(room: int, row_bytes: int, most: int) -> int:
    """Give the number of rows that fit in `room` bytes, from MIN_ROWS to `most`."""
    return min(max(room // row_bytes, MIN_ROWS), most)


def histograms_within(settings: Settings, room: int, fewest: int, bins: int) -> tuple[int, int]:
    """Give the most histogram components per class that fit in `room` bytes, and their bytes."""
    for count in range(MAX_COMPONENTS, 0, -1):
        size = table_bytes(len(settings.categorical), count * settings.classes, bins)
        if size <= room or count == fewest:
            return count, size
    return 0, 0
