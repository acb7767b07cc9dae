"""The result of `judge`: a model's figures, with intervals, as estimated from owners' reports."""

from collections.abc import Sequence
from typing import Any

from ppfdt._input.checks import is_number, require
from ppfdt._output.display import counted, printable, table_text
from ppfdt.evaluation import _decisions
from ppfdt.evaluation._decisions import estimate_text, interval_text, percent_text
from ppfdt.evaluation._figures import Scores, accuracies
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
        questions = reports[0]._questions
        self.n_rows = sum(report.n_rows for report in reports)
        self.epsilons = [report.epsilon for report in reports]
        self.confidence = confidence
        figures = accuracies(topics, questions.thresholds, confidence)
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
            z = z_score(confidence)
            self._scores = Scores(topics["scores"], questions.thresholds)
            self.prevalence = self._scores.prevalence(z)
            self.by_threshold = self._scores.by_threshold(z)
            self.calibration = self._scores.calibration(z)
            if "ranks" in topics:  # every report has the finer bins
                finer = Scores(topics["ranks"], ScoreHistograms(questions).edges)
                self.auc = finer.auc(z, takes_worst_order=False)
            else:
                self.auc = self._scores.auc(z, takes_worst_order=True)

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
        result = _decisions.plain({name: getattr(self, name) for name in FIELDS})
        if isinstance(self.positive, bytes):
            result["positive"] = self.positive.decode("latin-1")
        return result

    def plot(self) -> Any:
        """Draw the ROC, precision-recall and reliability curves, with their intervals.

        Returns
        -------
        matplotlib.figure.Figure
        """
        self._require_scores("A plot")
        result = self.to_dict()
        title = f"Class {printable(self.positive)} against the rest. {self._heading()}"
        curves = {"": result["by_threshold"]}
        prevalence = result["prevalence"]["estimate"]
        return _decisions.plot_curves(title, curves, result["calibration"], prevalence)

    def _require_scores(self, what: str) -> Scores:
        if self._scores is None:
            raise ValueError(f"{what} needs reports that were made with a positive class.")
        return self._scores

    def _heading(self) -> str:
        extremes = sorted({min(self.epsilons), max(self.epsilons)})
        levels = " to ".join(f"{epsilon:g}" for epsilon in extremes)
        return (
            f"From {counted(len(self.epsilons), 'report')} on "
            f"{counted(self.n_rows, 'original row')}, at epsilon {levels}"
        )

    def __repr__(self) -> str:
        result = self.to_dict()
        parts = [f"{self._heading()}:", self._overall_table(result), VERDICTS[self.beats_majority]]
        if self._scores:
            parts.append(self._threshold_table(result["by_threshold"]))
            parts.append(_decisions.calibration_table(result["calibration"]))
        return "\n\n".join(parts)

    def _overall_table(self, result: dict[str, Any]) -> str:
        titles = {"accuracy": "accuracy", "majority": "commonest class", "lead": "lead"}
        if self.unlabelled.low > 0:
            titles["unlabelled"] = "no label, left out"
        if self._scores:
            titles |= {"prevalence": f"share of {printable(self.positive)}", "auc": "AUC"}
        rows = [["", "estimate", f"{100 * self.confidence:g}% interval"]]
        for key, title in titles.items():
            spec = ".3f" if key == "auc" else ".1%"
            estimate = estimate_text(result[key]["estimate"], spec)
            rows.append([title, estimate, interval_text(result[key], spec)])
        return table_text(rows)

    def _threshold_table(self, by_threshold: list[dict[str, Any]]) -> str:
        rule = f"{printable(self.positive)} if above"
        rows = [[rule, "precision, %", "recall, %", "false positives, %"]]
        for row in by_threshold:
            threshold, *rates = row.values()
            rows.append([f"{threshold:g}", *map(percent_text, rates)])
        return table_text(rows)
