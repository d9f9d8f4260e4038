"""One model with best-of sampling, answering chat requests at its route. It checks no keys.

serve run serve_apps.chat:app submission=/data/exported/submission.yaml config=/data/exported/settings.yaml
"""

from pathlib import Path
from typing import Any

from tiltyard.api.serve import standalone_application
from tiltyard.schema.models import Form, parse


class Arguments(Form):
    submission: str
    config: Path | None = None


def app(args: dict[str, str]) -> Any:
    arguments = parse(Arguments, args, "serve_apps.chat:app")
    return standalone_application(arguments.submission, arguments.config)
