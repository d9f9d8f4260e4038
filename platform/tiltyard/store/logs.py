"""Writing a submission's log, with its secrets left out."""

import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, insert, select

from tiltyard.store import tables

LogLevel = Literal["INFO", "WARNING", "ERROR"]


@dataclass(frozen=True)
class LogLine:
    id: int
    submission_id: str
    logged_at: float
    level: LogLevel
    entry: str


def redact(connection: Connection, submission_id: str, text: str) -> str:
    """The text without the submission's token, which libraries quote in errors, and as valid Unicode."""
    token = connection.scalar(
        select(tables.secrets.c.hf_token).where(tables.secrets.c.submission_id == submission_id)
    )
    text = text.encode(errors="replace").decode()
    return text.replace(token, "[hf_token]") if token else text


def add_line(connection: Connection, submission_id: str, level: LogLevel, message: str) -> None:
    line = {"logged_at": time.time(), "level": level, "entry": redact(connection, submission_id, message)}
    connection.execute(insert(tables.log_lines).values(submission_id=submission_id, **line))
