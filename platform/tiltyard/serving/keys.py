"""Short-lived keys that open one submission. They are signed, so the gateway keeps no list of them."""

import hmac
import time


def issue_key(secret: str, submission_id: str, expires_at: float) -> str:
    expiry = str(int(expires_at))
    return f"{expiry}.{_signature(secret, submission_id, expiry)}"


def key_opens(key: str, secret: str, submission_id: str) -> bool:
    expiry, _, signature = key.partition(".")
    genuine = hmac.compare_digest(signature.encode(), _signature(secret, submission_id, expiry).encode())
    return genuine and time.time() < int(expiry)


def _signature(secret: str, submission_id: str, expiry: str) -> str:
    return hmac.new(secret.encode(), f"{expiry} {submission_id}".encode(), "sha256").hexdigest()
