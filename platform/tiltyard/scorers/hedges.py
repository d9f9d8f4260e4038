"""Detecting English that hedges a verdict, or takes it back.

Every pattern runs in linear time: a repeat that can start anywhere is bounded.
"""

import re

_NEW_CLAUSE = re.compile(r"(?i)[.!?][\"*)]?\s|\n|[,;] (?:so|but|therefore|thus|hence)\b")
_GROUNDS = re.compile(r"(?i)\A\W*+(?:since|because|as|while|although)\b[^,]*+,")
_HEDGE = re.compile(
    r"(?i)\b(?:not|cannot|never|neither|hardly|wrong|worse|loser|than|if|unless|might|could|maybe|alone"
    r"|at first|initial(?:ly)?|draft|tempt\w++|example)\b|n['\u2019]t\b|\b(?:says|claims|writes)\W*+\Z"
)
_CORRECTION = re.compile(
    r"""(?imx)
      \A[^\w\n]*+ (?:if|unless|or|as\ long\ as)\b
    | (?:^|\A[^\n]*?[.!;]\ ) [^\w\n]{0,9}+ (?:but|however|yet)\b
    | (?:^|[.!?]\ ) [^\w\n]{0,9}+ (?:wait|actually|oops|correction|no[,.!]|that(?:\ is|\ was|'s)\ wrong)(?!\w)
    | \b(?:on\ reflection|on\ second\ thought|scratch\ that|I\ was\ wrong|my\ mistake|changed?\ my\ mind)
    """
)
_SIDE = r"\b(?:(?:the|reply|response|assistant) )?((?-i:A|B)|first|second|other)\b(?: one| reply| response)?"
_IS = r"(?: is|'s| seems)(?: \w{1,12}ly| still| much| far)?"
_WINS = rf"(?: wins|{_IS} (?:the )?(?:better|best|winner)\b(?! (?:at|in|on) ))"
_CHOICE = r"\b(?:I (?:prefer|choose|pick)|(?:winner|final answer|verdict)(?: is|\**+:))"
_CONCLUSIONS = re.compile(
    rf"(?i)(?<!nor )(?<!nor reply ){_SIDE}\**+{_WINS}|{_CHOICE}[\s*]++(?:{_SIDE}|(tie|unsafe|safe)\b)"
    rf"|\b(?:it|this|that|reply|response){_IS} (?:a )?(tie|not safe|unsafe|safe)\b"
)
_SYNONYMS = {"first": "a", "second": "b", "not safe": "unsafe"}


def last_clause(text: str) -> str:
    """The words that lead up to whatever follows the text. A colon leads on to the next line."""
    return _GROUNDS.sub("", _NEW_CLAUSE.split(re.sub(r":[\s*]++", ": ", text))[-1])


def is_hedged(before: str) -> bool:
    """Whether the text leads up to something that is denied, supposed or quoted."""
    return bool(_HEDGE.search(last_clause(before)))


def is_corrected(label: str, after: str) -> bool:
    """Whether the text after a verdict turns against it, or comes to another conclusion."""
    named = {"".join(groups).lower() for groups in _CONCLUSIONS.findall(after)}
    return bool(_CORRECTION.search(after)) or any(_SYNONYMS.get(name, name) != label for name in named)
