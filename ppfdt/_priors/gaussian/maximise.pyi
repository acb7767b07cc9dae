from ppfdt._priors.gaussian.density import Density

class TrialDensity(Density):
    def maximise(self, label: int) -> None: ...
