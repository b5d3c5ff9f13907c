"""A message exit that hides the card numbers in a JSON body, except their last four digits.

    message_exits = ["mask_cards"]

A card number is 13 to 19 digits that start with 2 to 6 and pass the Luhn check. It may be in the
usual groups, with spaces, hyphens or dots between them. One in ten other numbers of that form is
masked too. A masked JSON number becomes a string, and the rest of the body stays as it is.

A body that is not JSON is rejected, because it could hide a number in a form that this cannot see.
"""

from __future__ import annotations

import json
import re

from xmitq_exit import Context, Message, Reject

# This finds the start of a string, or a number that is long enough to be a card's.
TOKEN = re.compile(r'"|(?<![0-9.eE+-])[0-9]{13,19}(?:\.0+)?(?![0-9.eE])')
# It only looks ahead, because a card may start in the middle of a run that is not a card.
CANDIDATE = re.compile(
    r"(?<![0-9])(?=([2-6][0-9]{12,18}|[2-6][0-9]{3}(?:[ .-]{1,2}[0-9]{1,6}){2,4})(?![0-9]))"
)
DIGITS = re.compile("[0-9]+")
# A body with more candidates than this could keep the exit busy for longer than its timeout.
MAX_CANDIDATES = 100_000
DECODER = json.JSONDecoder()


def is_card(digits: str) -> bool:
    values = [int(digit) for digit in reversed(digits)]
    doubled = [sum(divmod(2 * value, 10)) for value in values[1::2]]
    return 13 <= len(digits) <= 19 and (sum(values[::2]) + sum(doubled)) % 10 == 0


class Masker:
    """Masks the values of one body."""

    def __init__(self) -> None:
        self.candidates = 0

    def mask(self, text: str) -> str:
        hidden: dict[int, str] = {}
        for candidate in CANDIDATE.finditer(text):
            self.candidates += 1
            if self.candidates > MAX_CANDIDATES:
                raise Reject("the body has too many numbers to check")
            # A card may be followed by another group of digits, such as its expiry.
            places: list[int] = []
            for group in DIGITS.finditer(text, *candidate.span(1)):
                places += range(*group.span())
                if len(places) >= 13 and is_card("".join(text[place] for place in places)):
                    hidden.update(dict.fromkeys(places[:-4], "*"))
        if not hidden:
            return text
        return "".join(hidden.get(place, char) for place, char in enumerate(text))


def on_message(context: Context, message: Message) -> None:
    text = message.text
    try:
        json.loads(text.removeprefix("\ufeff"), parse_int=len)
    except (ValueError, RecursionError):
        raise Reject("the body is not JSON") from None
    masker = Masker()
    pieces = []
    copied = end = 0
    while token := TOKEN.search(text, end):
        # A string is decoded first, because JSON may write a digit as an escape.
        is_string = token[0] == '"'
        value, end = (
            DECODER.raw_decode(text, token.start()) if is_string else (token[0], token.end())
        )
        if (masked := masker.mask(value)) != value:
            pieces += [text[copied : token.start()], json.dumps(masked)]
            copied = end
    message.text = "".join(pieces) + text[copied:]
