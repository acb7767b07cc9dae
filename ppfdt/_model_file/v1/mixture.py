"""From the raw moments that format 1 stored to the arrays of a finished mixture."""

import numpy as np

from ppfdt._learning.settings import Settings
from ppfdt._model_file.fields import COUNT, FINITE, FLAG, Range, Section, finished
from ppfdt._model_file.v1.shrink import diagonal, outer, shrunk_covariances, shrunk_means
from ppfdt._output.container import Arrays


class MixtureUnits:
    """The blocks and category tables of a mixture, and the noise in its units."""

    def __init__(self, settings: Settings, largest: int) -> None:
        self.channel, self.classes = settings.channel, settings.classes
        self.numeric = ~settings.categorical
        self.values = int(self.numeric.sum())
        side = largest if self.values <= largest else min(largest, 32)
        self.blocks = max(1, -(-self.values // side))
        self.size = max(8, -(-self.values // (8 * self.blocks)) * 8)
        lists = [self.channel.responses.get(j) for j in np.flatnonzero(~self.numeric).tolist()]
        self.places = np.array([len(own[0]) + 1 if own else 32 for own in lists], int)
        self.keep = np.array([own[1] if own else 1.0 for own in lists])
        self.real = self.blocked(np.ones(self.values), 0)

    def blocked(self, values: np.ndarray, padding: float) -> np.ndarray:
        padded = np.full(self.blocks * self.size, padding, float)
        padded[: self.values] = values
        return padded.reshape(self.blocks, self.size)

    def scale(self, spread: np.ndarray) -> None:
        deviation = np.sqrt(self.channel.variance[self.numeric])
        self.noise = self.blocked((deviation / spread[self.numeric]) ** 2, 0)
        self.floor = self.blocked(np.where(deviation > 0, 1e-5, 0.01), 1)
        self.signal_share = max(1 - self.noise.sum() / max(self.values, 1), 1e-3)


def finish_mixture(
    units: MixtureUnits, section: Section, moments: Section, components: int
) -> Arrays:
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
    shape_of_shares = components, int(units.places.sum())
    shares = moments.take("categories", "float64", shape_of_shares, Range(-1e-9, 1.001))
    moments.require(np.isclose(covariance, covariance.mT), "a covariance is not symmetric")
    lowest = np.linalg.eigvalsh(covariance + diagonal(units.floor))
    moments.require(lowest > 0, "a covariance is not positive")
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        means = shrunk_means(units, count, mean, covariance).astype(np.float32)
        covariances = shrunk_covariances(units, count, covariance)
        categories = category_shares(units, count, shares)
        arrays = densities(units, owner, count, means, covariances, categories, used)
    own = {"centre": centre, "spread": spread, "owner": owner, "used": used}
    return arrays | finished("mixture", own)


def category_shares(
    units: MixtureUnits, count: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Give each category's share among the originals, and among the reports."""
    if not len(units.keep):
        return np.ones((len(count), 1)), np.ones((len(count), 1))
    places, count = units.places, count[:, None]
    keep, ends = np.repeat(units.keep, places), np.cumsum(places)
    chance = (1 - keep) / np.repeat(places - 1, places)
    chance[ends - 1] = 0
    pooled = (count * shares).sum(axis=0) / max(count.sum(), 1e-9)
    pull = 8 / np.maximum(keep, 1e-6) ** 2
    true = (count * shares + pull * pooled) / (count + pull)
    true = np.maximum(true - chance, 1e-5 * keep + 1e-30)
    true /= np.repeat(np.add.reduceat(true, ends - places, axis=1), places, axis=1)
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
    noise, colourer = np.maximum(noise, 0), basis.mT @ factor.mT
    log_weights = np.log((count + 0.1) / np.bincount(owner, count + 0.1)[owner])
    rows, level = np.maximum(count, 1), max(1 - 2 * units.signal_share, 0)
    rows = rows ** (1 - level) * (rows.sum() / len(np.unique(owner))) ** level
    doubt = np.sqrt(units.real.sum(axis=1)[:, None] / rows[:, None, None])
    drawn, voted = (np.maximum(1 - noise, 0) + np.minimum(1, r * doubt) * noise for r in (2, 1.5))

    def log_determinants(lower: np.ndarray) -> np.ndarray:
        return np.log(np.einsum("cbii->cbi", lower)).sum(axis=(1, 2))

    variance, gain = np.maximum(noise, 1), noise / (noise + drawn)
    columns = (colourer**2 * variance[..., None]).sum(axis=2)
    single = {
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
    arrays = {name: array.astype(np.float32) for name, array in single.items()}
    shapes = np.rint(np.minimum(units.noise / columns, 1) * 63)
    arrays["reports.tail_shapes"] = shapes.astype(np.int32)
    arrays = {k: a.reshape(len(owner), -1) if a.ndim == 3 else a for k, a in arrays.items()}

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
