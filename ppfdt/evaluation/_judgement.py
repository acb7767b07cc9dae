"""What owners' reports tell of a model."""

from collections.abc import Sequence
from typing import Any

from ppfdt._input.checks import is_number, require
from ppfdt._output.display import counted, printable, table
from ppfdt.evaluation import _decisions
from ppfdt.evaluation._decisions import cell, point, span
from ppfdt.evaluation._figures import Scores, overall
from ppfdt.evaluation._histograms import ScoreHistograms
from ppfdt.evaluation._report import Report
from ppfdt.evaluation._shares import Estimate, Shares, z_score

FIELDS = (
    "n_rows", "epsilons", "confidence", "accuracy", "majority", "lead", "beats_majority",
    "unlabelled", "positive", "prevalence", "auc", "by_threshold", "calibration",
)  # fmt: skip
VERDICTS = {
    True: "The model beats the commonest class.",
    False: "The model does worse than the commonest class.",
    None: "These reports cannot tell whether the model beats the commonest class.",
}


class Judgement:
    """The result of `judge`. It prints as tables.

    Each figure is a named tuple ``(estimate, low, high)``, whose estimate is NaN if the reports say
    nothing of it. Intervals allow for the noise, for the bins and for the chance in the sample.

    Attributes
    ----------
    n_rows : int
    epsilons : list of float
        Of each report.
    confidence : float
    accuracy, majority, lead
        The model's accuracy, that of always answering the commonest class, and their difference.
    beats_majority : bool or None
        None if the interval of `lead` holds 0.
    unlabelled
        The share of rows whose label is missing or unknown. No other figure counts them.
    positive
        The class that is set against the rest. If it is None, the attributes below are None or
        empty.
    prevalence, auc
        The share of that class, and its area under the ROC curve.
    by_threshold : list of dict
        The "precision", "recall" and "false_positive_rate" of calling a row positive when its
        probability is above a "threshold".
    calibration : list of dict
        For the rows whose probability lies "from" one value "to" another: their "share" of all
        rows, their mean "predicted" probability, and the "observed" share of positives.
    """

    def __init__(
        self, reports: Sequence[Report], topics: dict[str, Shares], confidence: float
    ) -> None:
        questions, z = reports[0]._questions, z_score(confidence)
        self.n_rows = sum(each.n_rows for each in reports)
        self.epsilons = [each.epsilon for each in reports]
        self.confidence = confidence
        figures = overall(topics, questions.thresholds, confidence)
        self.accuracy, self.majority, self.lead, self.unlabelled = figures
        self.beats_majority = None if self.lead.low <= 0 <= self.lead.high else self.lead.low > 0
        self.positive: Any = None
        self.prevalence: Estimate | None = None
        self.auc: Estimate | None = None
        self.by_threshold: list[dict[str, Any]] = []
        self.calibration: list[dict[str, Any]] = []
        self._scores: Scores | None = None
        if questions.positive is not None:
            self.positive = reports[0]._labels.classes.tolist()[questions.positive]
            self._scores = scores = Scores(topics["scores"], questions.thresholds)
            self.prevalence = scores.prevalence(z)
            if "ranks" in topics:
                self.auc = Scores(topics["ranks"], ScoreHistograms(questions).edges).auc(z, False)
            else:
                self.auc = scores.auc(z, takes_worst_order=True)
            self.by_threshold, self.calibration = scores.by_threshold(z), scores.calibration(z)

    def threshold_for(self, *, recall: float) -> Estimate:
        """Estimate the highest threshold that gives a recall.

        Parameters
        ----------
        recall : float
            Above 0 and at most 1.

        Returns
        -------
        named tuple (estimate, low, high)
            `low` is the safe choice: the highest of the reports' thresholds that is shown to give
            that recall, or 0 if none is.
        """
        require(is_number(recall) and 0 < recall <= 1, "recall", "above 0 and at most 1", recall)
        return self._require_scores("A threshold").threshold_for(recall, self.confidence)

    def to_dict(self) -> dict[str, Any]:
        """Give the attributes with JSON's types. A figure becomes a dict, with None for NaN.

        Returns
        -------
        dict
        """
        found = _decisions.plain({name: getattr(self, name) for name in FIELDS})
        if isinstance(self.positive, bytes):
            found["positive"] = self.positive.decode("latin-1")
        return found

    def plot(self) -> Any:
        """Draw the ROC, precision-recall and reliability curves, with their intervals.

        Returns
        -------
        matplotlib.figure.Figure
        """
        self._require_scores("A plot")
        found = self.to_dict()
        title = f"Class {printable(self.positive)} against the rest. {self._heading()}"
        curves, prevalence = {"": found["by_threshold"]}, found["prevalence"]["estimate"]
        return _decisions.figure(title, curves, found["calibration"], prevalence)

    def _require_scores(self, what: str) -> Scores:
        if self._scores is None:
            raise ValueError(f"{what} needs reports that were made with a positive class.")
        return self._scores

    def _heading(self) -> str:
        levels = " to ".join(f"{e:g}" for e in sorted({min(self.epsilons), max(self.epsilons)}))
        return (
            f"From {counted(len(self.epsilons), 'report')} on "
            f"{counted(self.n_rows, 'original row')}, at epsilon {levels}"
        )

    def __repr__(self) -> str:
        found, name = self.to_dict(), printable(self.positive)
        titles = {"accuracy": "accuracy", "majority": "commonest class", "lead": "lead"}
        if self.unlabelled.low > 0:
            titles["unlabelled"] = "no label, left out"
        if self._scores:
            titles |= {"prevalence": f"share of {name}", "auc": "AUC"}
        rows = [["", "estimate", f"{100 * self.confidence:g}% interval"]]
        for key, title in titles.items():
            form = ".3f" if key == "auc" else ".1%"
            rows.append([title, point(found[key]["estimate"], form), span(found[key], form)])
        parts = [f"{self._heading()}:", "\n".join(table(rows)), VERDICTS[self.beats_majority]]
        if self._scores:
            rows = [[f"{name} if above", "precision, %", "recall, %", "false positives, %"]]
            for row in found["by_threshold"]:
                threshold, *figures = row.values()
                rows.append([f"{threshold:g}", *map(cell, figures)])
            parts += ["\n".join(table(rows)), _decisions.calibration_table(found["calibration"])]
        return "\n\n".join(parts)
