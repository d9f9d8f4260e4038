"""The sweep alone, against a model that serve_apps/chat.py serves.

ray job submit --working-dir . -- python jobs/sweep.py --url http://127.0.0.1:8000/
"""

from tiltyard.cli.stages import run_command, sweep

if __name__ == "__main__":
    run_command(sweep)
