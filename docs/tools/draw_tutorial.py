"""Redraw the tutorial's pictures by running its code: ``python docs/tools/draw_tutorial.py``."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

DOCS = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", page))
    with TemporaryDirectory() as folder, chdir(folder):
        exec(code, {"__name__": "__main__"})
        for picture in Path().glob("*.png"):
            shutil.copy(picture, DOCS / "img")
