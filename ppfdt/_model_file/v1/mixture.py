"""From the raw moments that format 1 stored to the arrays of a finished mixture."""

import numpy as np

from ppfdt._learning.settings import Settings
from ppfdt._model_file.fields import COUNT, FINITE, FLAG, Range, Section, in_section
from ppfdt._model_file.v1.shrink import diagonal, outer, shrunk_covariances, shrunk_means
from ppfdt._output.container import Arrays


class MixtureUnits:
    """The layout of a mixture of format 1, and the noise in its standardised units.

    The `values` number columns are padded to `blocks` blocks of `size`, in which `real` marks
    them. Each categorical column has `n_codes` codes, and the chance `keep` of a true report.
    """

    def __init__(self, settings: Settings, largest: int) -> None:
        self.channel = settings.channel
        self.classes = settings.classes
        self.numeric = ~settings.categorical
        self.values = int(self.numeric.sum())
        side = largest if self.values <= largest else min(largest, 32)
        self.blocks = max(1, -(-self.values // side))
        self.size = max(8, -(-self.values // (8 * self.blocks)) * 8)
        categorical = np.flatnonzero(~self.numeric).tolist()
        responses = [self.channel.responses.get(column) for column in categorical]
        self.n_codes = np.array([len(pair[0]) + 1 if pair else 32 for pair in responses], int)
        self.keep = np.array([pair[1] if pair else 1.0 for pair in responses])
        self.real = self.blocked(np.ones(self.values), 0)

    def blocked(self, values: np.ndarray, padding: float) -> np.ndarray:
        """Lay out one number per column as [block][value]."""
        padded = np.full(self.blocks * self.size, padding, float)
        padded[: self.values] = values
        return padded.reshape(self.blocks, self.size)

    def scale(self, spread: np.ndarray) -> None:
        """Set the noise's variance and the floor of a variance, in units of these spreads."""
        deviation = np.sqrt(self.channel.variance[self.numeric])
        self.noise = self.blocked((deviation / spread[self.numeric]) ** 2, 0)
        self.floor = self.blocked(np.where(deviation > 0, 1e-5, 0.01), 1)
        self.signal_share = max(1 - self.noise.sum() / max(self.values, 1), 1e-3)


def finish_mixture(
    units: MixtureUnits, section: Section, moments: Section, components: int
) -> Arrays:
    """Check the stored moments, and give the arrays that the current format has in their place."""
    centre = section.take("centre", "float64", units.numeric.shape, FINITE)
    spread = section.take("spread", "float64", centre.shape, Range(1e-300, 1e300))
    section.require(2 * spread >= np.sqrt(units.channel.variance), "a spread is below the noise")
    units.scale(spread)
    owner = section.take("owner", "int32", (components,), Range(0, units.classes - 1))
    used = section.take("present", "uint8", (units.values,), FLAG)
    shape = components, units.blocks, units.size
    count = moments.take("count", "float64", shape[:1], COUNT)
    mean = moments.take("mean", "float64", shape, Range(-1e8, 1e8))
    covariance = moments.take("covariance", "float64", (*shape, units.size), Range(-1e16, 1e16))
    shape_of_shares = components, int(units.n_codes.sum())
    shares = moments.take("categories", "float64", shape_of_shares, Range(-1e-9, 1.001))
    moments.require(np.isclose(covariance, covariance.mT), "a covariance is not symmetric")
    eigenvalues = np.linalg.eigvalsh(covariance + diagonal(units.floor))
    moments.require(eigenvalues > 0, "a covariance is not positive")
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        means = shrunk_means(units, count, mean, covariance).astype(np.float32)
        covariances = shrunk_covariances(units, count, covariance)
        categories = category_shares(units, count, shares)
        arrays = densities(units, owner, count, means, covariances, categories, used)
    layout = {"centre": centre, "spread": spread, "owner": owner, "used": used}
    return arrays | in_section("mixture", layout)


def category_shares(
    units: MixtureUnits, count: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Give each category's share among the originals, and among the reports."""
    if not len(units.keep):
        return np.ones((len(count), 1)), np.ones((len(count), 1))
    n_codes = units.n_codes
    count = count[:, None]
    keep = np.repeat(units.keep, n_codes)
    ends = np.cumsum(n_codes)
    chance = (1 - keep) / np.repeat(n_codes - 1, n_codes)
    chance[ends - 1] = 0
    pooled = (count * shares).sum(axis=0) / max(count.sum(), 1e-9)
    pull = 8 / np.maximum(keep, 1e-6) ** 2
    true = (count * shares + pull * pooled) / (count + pull)
    true = np.maximum(true - chance, 1e-5 * keep + 1e-30)
    true /= np.repeat(np.add.reduceat(true, ends - n_codes, axis=1), n_codes, axis=1)
    return true, keep * true + chance + 1e-30


def densities(
    units: MixtureUnits,
    owner: np.ndarray,
    count: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    categories: tuple[np.ndarray, ...],
    present: np.ndarray,
) -> Arrays:
    """Work in the basis where a component's covariance is the identity, and the noise diagonal."""
    factor = np.linalg.cholesky(covariances)
    inverse = np.linalg.inv(factor)
    noise, basis = np.linalg.eigh((inverse * units.noise[:, None, :]) @ inverse.mT)
    noise = np.maximum(noise, 0)
    colourer = basis.mT @ factor.mT
    log_weights = np.log((count + 0.1) / np.bincount(owner, count + 0.1)[owner])
    rows = np.maximum(count, 1)
    level = max(1 - 2 * units.signal_share, 0)
    rows = rows ** (1 - level) * (rows.sum() / len(np.unique(owner))) ** level
    doubt = np.sqrt(units.real.sum(axis=1)[:, None] / rows[:, None, None])
    # The originals' variance, with a margin for its error: one for draws, and one for the vote.
    signal = np.maximum(1 - noise, 0)
    drawn = signal + np.minimum(1, 2 * doubt) * noise
    voted = signal + np.minimum(1, 1.5 * doubt) * noise

    def log_determinants(lower: np.ndarray) -> np.ndarray:
        return np.log(np.einsum("cbii->cbi", lower)).sum(axis=(1, 2))

    variance = np.maximum(noise, 1)
    gain = noise / (noise + drawn)
    columns = (colourer**2 * variance[..., None]).sum(axis=2)
    in_float32 = {
        "reports.means": means,
        "reports.whiteners": inverse.mT @ basis / np.sqrt(variance)[..., None, :],
        "reports.log_scales": (
            log_weights - log_determinants(factor) - np.log(variance).sum(axis=(1, 2)) / 2
        ),
        "reports.log_categories": np.log(categories[1]),
        "reports.tail_steps": 32 / np.sqrt(columns),
        "denoiser.colourers": colourer,
        "denoiser.pull": gain * np.sqrt(variance),
        "denoiser.jitter": np.sqrt(gain * drawn),
        "denoiser.categories": categories[0],
    }
    arrays = {name: array.astype(np.float32) for name, array in in_float32.items()}
    shapes = np.rint(np.minimum(units.noise / columns, 1) * 63)
    arrays["reports.tail_shapes"] = shapes.astype(np.int32)
    for name, array in arrays.items():
        if array.ndim == 3:  # a vector's blocks are stored end to end
            arrays[name] = array.reshape(len(owner), -1)

    used = units.blocked(present, 0)
    originals = colourer.mT @ ((voted[..., None] + 1e-9) * colourer)
    lower = np.linalg.cholesky(originals * outer(used) + diagonal(1 - used))
    triangles = np.tril(np.linalg.inv(lower))
    return arrays | {
        "originals.triangles": triangles,
        "originals.shifts": np.einsum("cbij,cbj->cbi", triangles, means * used),
        "originals.log_scales": log_weights - log_determinants(lower),
        "originals.log_categories": np.log(categories[0]),
    }
