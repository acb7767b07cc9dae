"""Write the current format version's fixtures: python -m tests.model_file.make_fixtures

Once a version is released its fixtures stand for users' files, and must never be written again.
"""

import json
import pickle
from pathlib import Path

from ppfdt import load
from ppfdt._model_file.container import VERSION

from .cases import behaviour, original_rows, trained

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = {  # file: case, rows learnt, memory cap, scoring only
    "paper": ("paper", 400, 0.25, False),
    "restored": ("categories", 3000, 0.1, False),
    "drift": ("drift", 7000, 0.11, False),
    "warm_up": ("restored", 200, 0.25, False),
    "local_dp_scoring": ("local_dp", 3000, 0.1, True),
    "forest_scoring": ("forest", 3000, 0.12, True),
}


def main():
    folder = FIXTURES / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    rows = original_rows(40, 1, gaps=True)[0].round(3)
    for name, (case, learnt, cap, scoring_only) in MODELS.items():
        model = trained(case, learnt, max_memory_mb=cap)
        model.save(folder / f"{name}.ppfdt", scoring_only=scoring_only)
        expected = {"rows": rows, **behaviour(model, rows)}
        text = json.dumps({key: array.round(7).tolist() for key, array in expected.items()})
        (folder / f"{name}.json").write_text(text + "\n")
        print(f"{name}: {(folder / f'{name}.ppfdt').stat().st_size:,} bytes")
    (folder / "warm_up.pickle").write_bytes(pickle.dumps(load(folder / "warm_up.ppfdt"), 5))


if __name__ == "__main__":
    main()
