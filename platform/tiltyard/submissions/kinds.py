"""The kinds of submission, and which of them a document is."""

from typing import Any, get_args

from tiltyard.schema.hints import snake_case
from tiltyard.schema.models import parse
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.logged_replies import LoggedReplies
from tiltyard.submissions.served_model import ServedModel

# A document is of the first kind whose tag it has.
Submission = LoggedReplies | EndpointModel | ServedModel
KINDS: tuple[type[Submission], ...] = get_args(Submission)


def kind_of(document: Any) -> type[Submission]:
    fields = document.items() if isinstance(document, dict) else ()
    names = {snake_case(str(name)) for name, value in fields if value is not None}
    return next((kind for kind in KINDS if kind.tag in names), ServedModel)


def parse_submission(document: Any, where: str) -> Submission:
    return parse(kind_of(document), document, where)
