"""Run a benchmark: `python run.py --help` shows how."""

from vivid_exp.cli import main

if __name__ == "__main__":
    main()
