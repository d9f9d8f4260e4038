"""Runs each comparison side by side with its peer, and keeps the ratios in results.json or results-gpu.json.

docs/performance.md has the method. With no name, every comparison is run. gpu.py is a command of its own.
"""

import argparse
import os
import sys
from pathlib import Path

import call_cost
import growth
import load_generator
import quantizing
import rating
import serving
import start_up
import tuning
from rounds import Options
from sides import WrongWork
from tiltyard.errors import InputError

GROUPS = (rating, growth, quantizing, load_generator, start_up, serving, tuning, call_cost)
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    known = [name for group in GROUPS for name in group.NAMES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--rounds", type=int, default=3, help="Runs of each side.")
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--reward", help="By default, the setting reward_repo.")
    parser.add_argument("--conversations", type=Path, help="For replica_rate, in place of random words.")
    given = vars(parser.parse_args())
    names = given.pop("names") or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no comparison {unknown[0]}. The choices are {', '.join(known)}.")
    if given["rounds"] < 1:
        parser.error("--rounds must be at least 1.")
    os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "DO_NOT_TRACK": "1"}
    os.environ.pop("RAY_ADDRESS", None)  # Each side has to have this machine to itself.
    for group in GROUPS:
        if wanted := [name for name in group.NAMES if name in names]:
            try:
                group.compare(wanted, Options(**given))
            except (WrongWork, InputError) as error:
                sys.exit(str(error))


if __name__ == "__main__":
    main()
