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
    with_classes = [noise for noise in noises if noise.classes]
    for noise in with_classes:
        if noise.classes != with_classes[0].classes:
            raise ValueError(
                f"One noise has the classes {_terminal.listing(with_classes[0].classes or ())}, "
                f"and another has {_terminal.listing(noise.classes or ())}. The owners need one "
                "list."
            )
    return with_classes[0] if with_classes else None


class Pairing:
    """The noise of each input: the one that --noise-for or its mark names, or else the only one."""

    def __init__(self, paths: Sequence[str], files: list[Path], pairs: list[str]) -> None:
        self._paths = list(map(os.path.abspath, paths))
        self._paired: dict[str, Noise | None] = {}  # by --noise-for
        for pair in pairs:
            path, name = self._split(pair)
            noise = None if name == "none" else read_noises([Path(name)])[0]
            if self._paired.setdefault(path, noise) != noise:
                raise ValueError(f"--noise-for gives {pair.removesuffix(name)[:-1]} two noises.")
        self._files = files
        self._shared = read_noises(files)  # by --noise-file
        self._beside = distinct([*filter(None, map(noise_beside, paths))])
        # What an input with no mark may have. Among marked files, it may well have lost its own.
        self._defaults = distinct(self._shared)
        if not (self._shared or pairs or self._beside):
            self._defaults = [None]

    @property
    def noises(self) -> list[Noise]:
        """All that are known."""
        return [*filter(None, distinct([*self._defaults, *self._paired.values(), *self._beside]))]

    def fall_back_on(self, model: Model) -> None:
        """Without a --noise-file, more rows for a model are taken to have its noises."""
        if not self._shared:
            learnt = [member.given["noise"] for member in model.members]
            self._defaults = distinct([model.given["noise"], *learnt])

    def noises_of(self, readers: list[Reader]) -> list[Noise | None]:
        """Give each input's noise."""
        known = {noise.fingerprint: noise for noise in self.noises}
        noises = []
        for path, reader in zip(self._paths, readers, strict=True):
            if path in self._paired:
                noise = self._paired[path]
            elif reader.fingerprint:
                noise = known.get(reader.fingerprint)
            elif len(self._defaults) == 1:
                noise = self._defaults[0]
            else:
                raise ValueError(
                    f"There are several noises, and {reader.title} has no mark to show its own. "
                    f"Pass --noise-for {reader.title}=FILE, or =none if it holds originals."
                )
            if reader.fingerprint and reader.fingerprint != (noise and noise.fingerprint):
                raise ValueError(
                    f"{reader.title} was perturbed with the noise {reader.fingerprint[:12]}, "
                    "which is not given for it. Pass the --noise-file that its rows were made with."
                )
            noises.append(noise)
        warn_if_unmarked([reader for reader, noise in zip(readers, noises, strict=True) if noise])
        used = {noise.fingerprint for noise in noises if noise}
        for file, given in zip(self._files, self._shared, strict=True):
            if given.fingerprint not in used:
                _terminal.warn(f"No input has the noise of {file}.")
        return noises

    def _split(self, pair: str) -> tuple[str, str]:
        """Split IN=FILE. Either name may hold '=' itself."""
        for cut in range(len(pair) - 1):
            path = os.path.abspath(pair[:cut])
            if pair[cut] == "=" and path in self._paths:
                return path, pair[cut + 1 :]
        raise ValueError(
            f"--noise-for takes one of the inputs, '=' and a noise file, got {pair!r}."
        )
