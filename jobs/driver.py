"""The whole life of each submission on an existing cluster. It takes the arguments of `tiltyard run`.

ray job submit --working-dir . -- python jobs/driver.py examples/smollm2.yaml
"""

import sys

from tiltyard.cli.app import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
