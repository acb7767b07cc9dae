import numpy as np

def compact(
    cells: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    reported: int,
    unsent: int,
    marginals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]: ...
def share_reports(
    logs: np.ndarray,
    log_weights: np.ndarray,
    per_class: int,
    label_log_odds: float,
    places: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]: ...
def draw_bins(
    shares: np.ndarray,
    channel: np.ndarray,
    posteriors: np.ndarray,
    cells: np.ndarray,
    seed: int,
    position: int,
) -> np.ndarray: ...
