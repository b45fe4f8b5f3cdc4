"""The benchmark command: ``python -m benchmarks [SUITE ...] [--data FOLDER] [--only CASE]``.

A suite is any module in this folder that defines ``run(bench)``; see `benchmarks.harness`.
"""

import argparse
import ast
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.datasets import Datasets
from benchmarks.harness import Bench, describe_machine


def find_suites() -> list[str]:
    """Return the names of the suites, without importing them and their peers."""
    return [
        path.stem
        for path in sorted(Path(__file__).parent.glob("*.py"))
        if any(getattr(node, "name", None) == "run" for node in ast.parse(path.read_bytes()).body)
    ]


def main() -> int:
    """Run the chosen suites, and return 1 if an answer was wrong."""
    suites = find_suites()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time mixmargin and its peers.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(suites)} (default: all)")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="real sets, as .npz and .svm.xz files")
    parser.add_argument(
        "--only", action="append", default=[], metavar="CASE", help="run the cases whose name contains this"
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite named {', '.join(sorted(unknown))}; choose from {', '.join(suites)}")
    if options.data and not options.data.is_dir():
        parser.error(f"--data: {options.data} is not a folder")

    bench = Bench(Datasets(options.data), options.only)
    print(describe_machine())
    for suite in options.suites or suites:
        import_module(f"benchmarks.{suite}").run(bench)
    print(bench.data.credits())
    for fault in bench.faults:
        print(f"wrong answer: {fault}", file=sys.stderr)
    return 1 if bench.faults else 0


if __name__ == "__main__":
    sys.exit(main())
