"""Short-lived gateway keys, each for one submission. They are signed, so the gateway has no state to lose."""

import hmac
import time


def issue_key(secret: str, submission_id: str, expires_at: float, queue_limit: int | None = None) -> str:
    """A signed key. One for chatting carries the queue limit, because the gateway has no settings."""
    claims = f"{int(expires_at)}-{queue_limit}" if queue_limit else str(int(expires_at))
    return f"{claims}.{_signature(secret, submission_id, claims)}"


def is_valid_key(key: str, secret: str, submission_id: str) -> bool:
    claims, _, signature = key.partition(".")
    genuine = hmac.compare_digest(signature.encode(), _signature(secret, submission_id, claims).encode())
    return genuine and time.time() < int(claims.partition("-")[0])


def queue_limit_of(key: str) -> int | None:
    """The queue limit that a valid key carries, or None in a key for measuring."""
    limit = key.partition(".")[0].partition("-")[2]
    return int(limit) if limit else None


def _signature(secret: str, submission_id: str, claims: str) -> str:
    return hmac.new(secret.encode(), f"{claims} {submission_id}".encode(), "sha256").hexdigest()
