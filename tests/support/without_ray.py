"""`tiltyard`, but it ends at once if anything, on any thread, imports Ray, torch or transformers.

Usage: python -m support.without_ray ARGUMENT...
"""

import os
import sys
import traceback

FORBIDDEN = ("ray", "torch", "transformers")


def refuse(event, arguments):
    # An ImportError could be caught, and turned into a warning.
    if event == "import" and arguments[0].partition(".")[0] in FORBIDDEN:
        traceback.print_stack()
        print(f"It imported {arguments[0]}.", file=sys.stderr, flush=True)
        os._exit(99)


sys.addaudithook(refuse)

from tiltyard.cli.app import main  # noqa: E402

main(sys.argv[1:])
