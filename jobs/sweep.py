"""`tiltyard sweep --json`, from a cluster's nodes.

ray job submit --working-dir . -- python jobs/sweep.py --url http://llm.internal:8000/v1 --model my-model
"""

import sys

from tiltyard.cli.app import main

if __name__ == "__main__":
    main(["sweep", "--json", *sys.argv[1:]])
