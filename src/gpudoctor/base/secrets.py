"""Keep tokens and keys out of everything that is printed or stored."""

import re
from collections.abc import Iterable

MASK = "***"

_NAME = r"(?:TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(?:API|ACCESS|SECRET|PRIVATE)[-_]?KEY)"
_SECRET_NAME = re.compile(rf"(?:^|[-_]){_NAME}(?:_ID)?$", re.IGNORECASE)
_NOT_SECRET = re.compile(
    r"(?:^|[-_])(?:EOS|BOS|PAD|UNK|PER|IMPLICIT|FIRST|STOP|IMAGE)[-_]TOKEN", re.IGNORECASE
)
_OPTION = r"(?:api[-_]key|hf[-_]token|keyfile[-_]password)"
_VALUE = r"[^\s'\",\]}]"
_PATTERNS = (
    re.compile(r"()\b(?:hf_|sk-|ghp_|glpat-|nvapi-)[A-Za-z0-9][\w-]{19,}"),
    re.compile(rf"(\bBearer ){_VALUE}{{8,}}"),
    re.compile(r"(://[^\s/:@]{1,200}:)[^\s/@]{1,500}(?=@)"),
    re.compile(rf"(--[\w-]{{0,30}}{_OPTION}(?:=| +)['\"]?)(?![-$]){_VALUE}+"),
    re.compile(rf"(\b(?:[A-Z0-9]{{1,30}}_){{0,6}}{_NAME}=['\"]?)(?!\$){_VALUE}+"),
    re.compile(
        rf"({_OPTION}['\"]?[:=] ?\[['\"])(?!\$)[^\]\n]{{1,2000}}(?=['\"]\])"
    ),  # several keys
    re.compile(rf"({_OPTION}['\"]?[:=] ?\[?['\"])(?!\$){_VALUE}+"),
)


def is_secret(name: str) -> bool:
    """Whether a variable or flag of this name holds a secret."""
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET.search(name)


def mask(text: str, known: Iterable[str] = ()) -> str:
    """Hide the `known` values, and whatever has the look or the label of a secret."""
    for value in sorted(known, key=len, reverse=True):  # one may be a part of another
        if len(value) >= 6:  # a shorter one would also blank out ordinary words
            text = text.replace(value, MASK)
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\g<1>{MASK}", text)
    return text
