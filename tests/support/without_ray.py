"""`tiltyard`, but it ends at once if anything, on any thread, imports Ray, torch or transformers.

Usage: python without_ray.py ARGUMENT..., or import it before using the Python API.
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

if __name__ == "__main__":
    from tiltyard.cli.app import main

    main(sys.argv[1:])
