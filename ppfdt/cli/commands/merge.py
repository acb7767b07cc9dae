"""``ppfdt merge``: make one model of several."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ppfdt
from ppfdt.cli import _terminal
from ppfdt.cli._options import Force
from ppfdt.cli._outputs import check_destination, check_state, write_model


def merge(
    paths: Annotated[list[Path], Argument(metavar="MODEL", help="Files from `ppfdt train`.")],
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The merged model.")],
    force: Force = False,
) -> None:
    """Make one model of several that were learnt apart.

    They need the same columns. The result holds no rows, and cannot learn more.
    """
    check_destination(output, map(str, paths), overwrite=force)
    check_state(output, map(str, paths), overwrite=force)
    if len({path.stat()[1:3] for path in paths}) < len(paths):  # by inode and device
        raise ValueError("A model is given more than once, so it would count more than once.")
    model = ppfdt.merge(map(ppfdt.load, paths))
    write_model(output, model._saved(), scoring_only=True, overwrite=force)
    _terminal.say(f"Merged {len(paths):,} models of {model.n_samples_seen_:,} rows into {output}.")
