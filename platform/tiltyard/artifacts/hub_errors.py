"""Turns the Hugging Face Hub's refusals and outages into Faults, and waits out its rate limits."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from tiltyard.errors import Fault, describe
from tiltyard.progress import log_info

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_MAX_WAITS = 5  # The same as the Hub's client allows a download.
_XET_FAILURE = "CAS Client Error: "  # Xet raises a bare RuntimeError, for any status and for no answer.
_URL_QUERY = re.compile(r"\?[^\s)]+")  # A download URL's query holds its signature.


def is_transient_status(status: int) -> bool:
    return status in (408, 429) or status >= 500


def retry_on_rate_limit(call: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Wraps `call` to retry after a 429 that says how long to wait. The client does so only in downloads."""
    from huggingface_hub.errors import HfHubHTTPError

    def retrying(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        for _ in range(_MAX_WAITS):
            try:
                return call(*arguments, **options)
            except HfHubHTTPError as error:
                wait = _retry_after_seconds(error.response.headers)
                if error.response.status_code != 429 or wait is None:
                    raise
            log_info(f"The Hub's rate limit is reached. Waiting {wait} s, as it asks.")
            time.sleep(wait + 1)  # The Hub rounds the seconds.
        return call(*arguments, **options)

    return retrying


def _retry_after_seconds(headers: Mapping[str, str]) -> int | None:
    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    # Every response has a RateLimit header, which explains the 429 only if no requests remain.
    if (limit := parse_ratelimit_headers(headers)) and limit.remaining == 0:
        return limit.reset_in_seconds
    return int(seconds) if (seconds := headers.get("Retry-After", "")).isdecimal() else None


@contextmanager
def hub_errors(repo: str, revision: str | None) -> Iterator[None]:
    import httpx2
    from huggingface_hub import errors, is_offline_mode

    try:
        yield
    except errors.RevisionNotFoundError:
        raise Fault(f"{repo} has no revision {revision}.") from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        # A valid token that may not read a repo gets 403 or 404.
        if status == 401 and "Authorization" in error.response.request.headers:
            raise Fault(
                f"The Hub does not accept the token for {repo} (HTTP 401): it was revoked, has expired or is "
                "mistyped. Give a new hf_token or, if it is this machine's login, run `hf auth login` again."
            ) from None
        if isinstance(error, errors.GatedRepoError):
            raise Fault(f"{repo} is gated. Accept its terms on the Hub, and give hf_token.") from None
        if status in (401, 403, 404):
            raise Fault(
                f"{repo} does not exist on the Hugging Face Hub, or may not be read (HTTP {status}). "
                "Check the name; a private repo needs hf_token."
            ) from None
        raise Fault(f"The Hub answered HTTP {status} for {repo}.", is_transient_status(status)) from None
    except (errors.LocalEntryNotFoundError, httpx2.TransportError) as error:
        if is_offline_mode():
            raise Fault(f"{repo} is not in the local cache, and HF_HUB_OFFLINE is set.") from None
        cause = error.__cause__
        if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (403, 404):
            raise Fault(
                f"The Hub lists {repo}, but does not serve it (HTTP {cause.response.status_code})."
            ) from None
        raise Fault(
            f"The Hub cannot be reached for {repo} ({describe(error)}). "
            "With HF_HUB_OFFLINE=1, the local cache is used.",
            transient=True,
        ) from None
    except RuntimeError as error:
        if not (failure := _URL_QUERY.sub("", str(error).partition(_XET_FAILURE)[2])):
            raise
        # A 401 or 403 from Xet is about its own short-lived key, which the next attempt renews.
        raise Fault(f"The Hub's storage failed for {repo}: {failure}", "(404 " not in failure) from None
