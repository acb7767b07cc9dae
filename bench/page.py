"""Put a benchmark's tables on the page of timings.

python bench/scaling.py | python bench/page.py scaling
"""

import re
import sys
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/performance.md"


def publish(name: str, tables: str) -> None:
    """Replace what stands between ``<!-- name -->`` and the next ``<!-- end -->``."""
    before, start, rest = PAGE.read_text().partition(f"<!-- {name} -->\n")
    if not start or not tables.strip():
        raise SystemExit(f"There is no {'table' if start else 'place'} for {name!r}.")
    after = rest[rest.index("<!-- end -->") :]
    PAGE.write_text(f"{before}{start}\n{tables.strip()}\n\n{after}")


if __name__ == "__main__":
    print(output := sys.stdin.read())
    publish(sys.argv[1], "\n".join(re.findall(r"(?m)(?:^\|.*\n)+", output)))
