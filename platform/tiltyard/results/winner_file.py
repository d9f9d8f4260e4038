"""winner.yaml: a tune's winner as a submission that `tiltyard run` takes from any folder."""

import textwrap

from pydantic import JsonValue

from tiltyard.files.documents import to_yaml
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.results.wording.arena_wording import headline, one_line
from tiltyard.results.wording.tune_wording import held_out

_COMMENT_WIDTH = 98


def winner_yaml(winner: dict[str, JsonValue], verdict: Verdict) -> str:
    sentences = [f"Verdict: {verdict.verdict}. {headline([verdict])}", held_out(verdict), _secret(winner)]
    lines = [line for text in sentences for line in textwrap.wrap(one_line(text), _COMMENT_WIDTH)]
    return "".join(f"# {line}\n" for line in lines) + to_yaml(winner)


def _secret(winner: dict[str, JsonValue]) -> str:
    """What may have to be put back. The store forgets secrets as a run ends, so this cannot be certain."""
    if isinstance(endpoint := winner.get("endpoint"), dict) and "api_key_env" not in endpoint:
        return (
            "No key is written here. If you gave endpoint.api_key, put it back, or use endpoint.api_key_env."
        )
    if "revision" in winner:
        return "No token is written here. If you gave hf_token, put it back, or set HF_TOKEN."
    return ""
