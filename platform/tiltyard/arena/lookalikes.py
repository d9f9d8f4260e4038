"""Finding model names that a reader would take for the same name."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

# Cyrillic and Greek letters, once their case is folded, and the Latin ones that they pass for.
_HOMOGLYPHS = str.maketrans("авекмнорстухіјѕαβεζηικμνορτυχ", "abekmhopctyxijsabezhikmnoptyx")


def lookalikes(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    first: dict[str, str] = {}
    for name in sorted(names):
        if (other := first.setdefault(_skeleton(name) or name, name)) != name:
            yield other, name


def _skeleton(name: str) -> str:
    """The name's letters, numbers and plus signs. 1.5B is not 15B, and Command R+ is not Command R."""
    plain = unicodedata.normalize("NFKD", name).casefold().translate(_HOMOGLYPHS)
    return " ".join(re.findall(r"\d+|[^\W\d_]|\+", plain))
