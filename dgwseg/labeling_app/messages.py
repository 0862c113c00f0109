"""Error messages and typed numbers, for users of the window, who do not use the command line."""

import math
import re

from dgwseg.exceptions import InputError, SettingError, format_user_error
from dgwseg.web.server import USER_ERRORS

COMMAND_LINE_PATTERN = re.compile(r"(?<![^\s(])[a-z_.]+=|\bdgwseg-[a-z]+\b(?![-/\\])")
"""A setting such as `spec.grade=`, or a command's name."""


def describe_error(error: BaseException) -> str:
    """Return the message of `error` without the sentences that give command-line advice."""
    if not isinstance(error, USER_ERRORS):
        return f"An internal error occurred: {error!r}. The terminal has the details."
    message = format_user_error(error).replace("run the command again", "try again")
    if isinstance(error, SettingError):
        message = message.replace(f"{error.key}=", f"of {error.key.rpartition('.')[2].replace('_', ' ')}, ", 1)
    lines = [
        " ".join(sentence for sentence in re.split(r"(?<=[.?]) ", line) if not COMMAND_LINE_PATTERN.search(sentence))
        for line in message.splitlines()
    ]
    return "\n".join(filter(None, lines)) or message


def parse_number(text: str, title: str) -> float:
    """Return a positive number that has a decimal point or comma. `title` names the field in an error."""
    text = text.strip()
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d00", text):
        whole_number = re.sub(r"\D", "", text)
        raise InputError(f"{title}: {text} is ambiguous. Type {whole_number} or {int(whole_number) / 1000:g}.")
    value = float(text.replace(",", ".")) if re.fullmatch(r"\d+[.,]?\d*|[.,]\d+", text) else math.nan
    if not 0 < value < math.inf:
        raise InputError(f"{title}: expected a number above 0, such as 100 or 0,5, but got “{text}”.")
    return value
