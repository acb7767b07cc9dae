"""Which of `train`'s inputs carries which noise."""

import os
from collections.abc import Sequence
from pathlib import Path

from ppfdt._owners.committee import Model
from ppfdt.cli import _terminal
from ppfdt.cli.formats.reader import Reader
from ppfdt.cli.formats.sidecar import noise_beside
from ppfdt.cli.reading.noise_file import read_noises, warn_if_unmarked
from ppfdt.noise import Noise


def distinct(noises: Sequence[Noise | None]) -> list[Noise | None]:
    """Give each noise once."""
    return list({noise and noise.fingerprint: noise for noise in noises}.values())


def class_noise(noises: list[Noise]) -> Noise | None:
    """Give a noise that lists the classes, if any does. All that do must agree."""
    listing = [noise for noise in noises if noise.classes]
    for noise in listing:
        if noise.classes != listing[0].classes:
            raise ValueError(
                f"One noise has the classes {_terminal.listing(listing[0].classes or ())}, and "
                f"another has {_terminal.listing(noise.classes or ())}. The owners need one list."
            )
    return listing[0] if listing else None


class Pairing:
    """An input has the noise that --noise-for names, or that its mark names, or the only one."""

    def __init__(self, paths: Sequence[str], files: list[Path], pairs: list[str]) -> None:
        self._paths, self._paired = [*map(os.path.abspath, paths)], dict[str, Noise | None]()
        for pair in pairs:
            path, name = self._split(pair)
            noise = None if name == "none" else read_noises([Path(name)])[0]
            if self._paired.setdefault(path, noise) != noise:
                raise ValueError(f"--noise-for gives {pair.removesuffix(name)[:-1]} two noises.")
        self._files, self._shared = files, read_noises(files)
        self._beside = distinct([*filter(None, map(noise_beside, paths))])
        # Next to files that are marked, one that is not may well have lost its mark.
        self._choices = distinct(self._shared) or [None] * (not pairs and not self._beside)

    @property
    def noises(self) -> list[Noise]:
        """All that are known."""
        return [*filter(None, distinct([*self._choices, *self._paired.values(), *self._beside]))]

    def fall_back_on(self, model: Model) -> None:
        """Without a --noise-file, more rows for a model are taken to have its noises."""
        if not self._shared:
            learnt = [member.given["noise"] for member in model.members]
            self._choices = distinct([model.given["noise"], *learnt])

    def of(self, sources: list[Reader]) -> list[Noise | None]:
        """Give each input's noise."""
        known = {noise.fingerprint: noise for noise in self.noises}
        noises = []
        for path, source in zip(self._paths, sources, strict=True):
            if path in self._paired:
                noise = self._paired[path]
            elif source.fingerprint:
                noise = known.get(source.fingerprint)
            elif len(self._choices) == 1:
                noise = self._choices[0]
            else:
                raise ValueError(
                    f"There are several noises, and {source.title} has no mark to show its own. "
                    f"Pass --noise-for {source.title}=FILE, or =none if it holds originals."
                )
            if source.fingerprint and source.fingerprint != (noise and noise.fingerprint):
                raise ValueError(
                    f"{source.title} was perturbed with the noise {source.fingerprint[:12]}, "
                    "which is not given for it. Pass the --noise-file that its rows were made with."
                )
            noises.append(noise)
        warn_if_unmarked([source for source, noise in zip(sources, noises, strict=True) if noise])
        used = {noise.fingerprint for noise in noises if noise}
        for file, given in zip(self._files, self._shared, strict=True):
            if given.fingerprint not in used:
                _terminal.warn(f"No input has the noise of {file}.")
        return noises

    def _split(self, pair: str) -> tuple[str, str]:
        """Either name may hold '=' itself."""
        for at in (at for at, character in enumerate(pair) if character == "="):
            if (path := os.path.abspath(pair[:at])) in self._paths and pair[at + 1 :]:
                return path, pair[at + 1 :]
        raise ValueError(
            f"--noise-for takes one of the inputs, '=' and a noise file, got {pair!r}."
        )
