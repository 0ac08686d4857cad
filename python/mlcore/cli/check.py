"""Check every kernel on this machine against the NumPy reference."""

import argparse
from collections import Counter
from dataclasses import asdict

from mlcore.cli.output import print_json, print_table, progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="check only this one (default: the CPU, and the GPU if it is in use)"
    )


def run(arguments: argparse.Namespace) -> int:
    from mlcore.selftest import check

    with progress_bar("checking") as bar:

        def advance(*_: object) -> None:
            bar.update()

        results = check.run(advance, arguments.device)
    failures = [result for result in results if result.error is not None]

    if arguments.json:
        passed = len(results) - len(failures)
        print_json({"passed": passed, "failed": len(failures), "results": [asdict(r) for r in results]})
    else:
        totals, failed = Counter(r.family for r in results), Counter(r.family for r in failures)
        print_table(
            [
                {"kernel": family, "passed": f"{total - failed[family]}", "failed": f"{failed[family]}"}
                for family, total in totals.items()
            ]
        )
        print()
        for r in failures:
            print(f"FAILED {r.family} {r.case} ({r.kernels}, width {r.width}): {r.error}")
        verdict = f"{len(failures)} of {len(results)} checks failed"
        verdict = verdict if failures else f"All {len(results)} checks passed"
        print(f"{verdict} (kernels: {', '.join(dict.fromkeys(r.kernels for r in results))}).")
    return 1 if failures else 0
