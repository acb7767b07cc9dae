"""The log likelihood of sampled reports under a histogram mixture, and its gradient."""

import numpy as np

from ppfdt._priors.sampled import kernels
from ppfdt._priors.sampled.beliefs import UsedBins
from ppfdt._priors.sampled.reports import Reports


class ReportLikelihood:
    """The likelihood of reports whose label is kept with the chance `keep`, or else is uniform.

        p(cells, label) = sum over classes y and their components k of
                          p(label | y) priors[y] weights[y][k] prod_{j sent} p(cell_j | y, k)

    The reports in `joint` count whole. Each cell of the other rows counts as a report of its own.
    """

    def __init__(
        self, columns: UsedBins, reports: Reports, priors: np.ndarray, keep: float
    ) -> None:
        self.channel = columns.channel  # [column][cell][bin]
        self.joint = reports.joint
        self.singles = reports.singles().transpose(1, 2, 0)  # [column][cell][label]
        self.reports_per_column = reports.marginals.sum() / len(self.singles)
        self.priors = priors  # [class]
        self.keep = keep
        self.flipped = (1 - keep) / len(priors)  # p(label | another class)
        self.label_log_odds = np.log1p(keep / self.flipped) if self.flipped else np.inf

    def __call__(
        self, shares: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Give its logarithm less a constant, and the gradients for both arguments' logits.

        `shares` is [column][bin][class][component], and `weights` is [class][component].
        """
        columns, bins, classes, per_class = shares.shape
        chances = self.channel @ shares.reshape(columns, bins, -1) + 1e-12
        chances = chances.reshape(columns, -1, classes, per_class)  # p(cell | class, component)
        mixing = self.priors[:, None] * weights  # p(class, component)

        by_class = np.einsum("jcyk,yk->jcy", chances, mixing)
        by_label = self._flip(by_class)
        log_likelihood = (self.singles * np.log(by_label)).sum()
        chance_gradient = self._flip(self.singles / by_label)[..., None] * mixing
        component_rows = np.einsum("jcyk,jcyk->yk", chance_gradient, chances)

        if len(self.joint.counts):
            of_joint, cell_rows, joint_rows = kernels.share_reports(
                np.log(chances.reshape(-1, mixing.size), dtype=np.float32),
                np.log(mixing.ravel(), dtype=np.float32),
                per_class,
                self.label_log_odds,
                self.joint.places,
                self.joint.labels,
                self.joint.counts,
            )
            log_likelihood = log_likelihood + of_joint
            component_rows = component_rows + joint_rows.reshape(classes, per_class)
            chance_gradient += cell_rows.reshape(chances.shape) / chances

        # Through a softmax, a gradient is the expected counts less their total times the shares.
        share_gradient = self.channel.mT @ chance_gradient.reshape(columns, -1, mixing.size)
        logit_gradient = share_gradient.reshape(shares.shape)
        logit_gradient *= shares  # the expected counts
        logit_gradient -= shares * logit_gradient.sum(axis=1, keepdims=True)
        weight_gradient = component_rows - weights * component_rows.sum(axis=1, keepdims=True)
        return log_likelihood, logit_gradient, weight_gradient

    def _flip(self, table: np.ndarray) -> np.ndarray:
        """Multiply [column][cell][class] by the matrix p(label | class), which is symmetric."""
        return self.keep * table + self.flipped * table.sum(axis=2, keepdims=True)
