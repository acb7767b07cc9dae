"""Store the weights and the gate by which a committee combines its members' answers."""

from typing import Any

from ppfdt._model_file.fields import FINITE, FLAG, Range, Section, in_section, read_integer
from ppfdt._output.container import Arrays, Header
from ppfdt._scoring.pool import GateFeatures, Mixing

LOGIT = Range(-1e6, 1e6)


def write(mixing: Mixing) -> tuple[Header, Arrays]:
    arrays = mixing._asdict() | mixing.inputs._asdict()
    del arrays["inputs"], arrays["steps"]  # the two fields that are not arrays
    record = {"inputs": len(mixing.inputs.columns), "steps": mixing.steps}
    return record, in_section("mixing", arrays)


def read(record: Any, stored: Arrays, members: int, classes: int, features: int) -> Mixing:
    section = Section(stored, "mixing")
    n_inputs = read_integer(record, "inputs", 0, 2**24)
    take = section.take
    mixing = Mixing(
        take("weights", "float64", (members,), FLAG),
        take("sizes", "float64", (members,), Range(1e-40, 1)),
        take("ratios", "float64", (members, classes), Range(0, 1e30)),
        take("slopes", "float64", (members, n_inputs), LOGIT),
        take("intercepts", "float64", (members,), LOGIT),
        GateFeatures(
            take("columns", "int64", (n_inputs,), Range(0, features - 1)),
            take("centres", "float64", (n_inputs,), FINITE),
            take("scales", "float64", (n_inputs,), Range(0, FINITE.high)),
        ),
        read_integer(record, "steps", 0, 100),
    )
    section.require(abs(mixing.weights.sum() - 1) < 1e-9, "the weights do not add up to 1")
    section.require(mixing.ratios.max(axis=1) > 1e-30, "a member has met no class")
    return mixing
