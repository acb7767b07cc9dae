"""Run the command line as ``python -m ppfdt``."""

from ppfdt.cli import main

if __name__ == "__main__":
    main()
