"""Typed fields whose errors name the place, the value and what would be right."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, SecretStr

THOUSANDS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def as_number(value: Any) -> float:
    """The value as a float, or NaN if it is not a number."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def number(
    *,
    whole: bool = False,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
) -> BeforeValidator:
    bounds = {"above": above, "at least": at_least, "at most": at_most}
    in_range = " and ".join(f"{rule} {bound:g}" for rule, bound in bounds.items() if bound is not None)

    def check(value: Any) -> float:
        parsed = as_number(value)
        if whole and isinstance(value, str) and THOUSANDS.fullmatch(value):
            raise ValueError("it must be a whole number without a point, which may mark thousands")
        if not math.isfinite(parsed) or (whole and not parsed.is_integer()):
            raise ValueError(f"it must be a {'whole ' if whole else ''}number, {in_range}")
        if (
            (above is not None and parsed <= above)
            or (at_least is not None and parsed < at_least)
            or (at_most is not None and parsed > at_most)
        ):
            raise ValueError(f"it must be {in_range}")
        return int(parsed) if whole else parsed

    return BeforeValidator(check)


def keyword(value: Any) -> Any:
    """Text stripped and in lower case, so `FP8` is fp8. Any other value is returned unchanged."""
    return value.strip().lower() if isinstance(value, str) else value


def _encodable(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("it holds half of a surrogate pair, which is not a character") from None
    return text


def _one_line(text: str) -> str:
    if not text.strip() or _CONTROL.search(text.strip()):
        raise ValueError("it must be one line of text")
    return text.strip()


def _one_word(secret: SecretStr) -> SecretStr | None:
    word = secret.get_secret_value().strip()
    # An HTTP client that is handed a bad header quotes it in its error.
    if not (word.isascii() and word.isprintable()) or " " in word:
        raise ValueError("it must be one word of ASCII characters")
    return SecretStr(word) if word else None


Text = Annotated[str, AfterValidator(_encodable)]
Name = Annotated[Text, AfterValidator(_one_line)]
Secret = Annotated[SecretStr, AfterValidator(_one_word)]
Keyword = BeforeValidator(keyword)
Count = Annotated[int, number(whole=True, at_least=1)]
Seconds = Annotated[float, number(above=0)]
