"""A message exit that hides the card numbers in a JSON body, except their last four digits.

    message_exits = ["mask_cards"]

A card number is 13 to 19 digits that pass the Luhn check, with or without spaces and hyphens. The
rest of the body stays as it is. A body that is not JSON in UTF-8 is rejected, because it could hide
a number in a form that this exit cannot see.
"""

from __future__ import annotations

import json
import re

from xmitq_exit import Context, Message, Reject

STRING_OR_NUMBER = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|-?[0-9][0-9.eE+-]*')
GROUPS_OF_DIGITS = re.compile(r"[0-9]+(?:[ -][0-9]+)*")
CARD_LENGTHS = range(13, 20)


def passes_luhn_check(digits: str) -> bool:
    values = [int(digit) for digit in reversed(digits)]
    doubled = [sum(divmod(2 * value, 10)) for value in values[1::2]]
    return (sum(values[::2]) + sum(doubled)) % 10 == 0


def mask_groups(found: re.Match[str]) -> str:
    """Tries each run of groups, since a card may stand next to a date or to another card."""
    text = found[0]
    masked = list(text)
    groups = [group.span() for group in re.finditer("[0-9]+", text)]
    for first, (start, _) in enumerate(groups):
        for _, end in groups[first : first + CARD_LENGTHS[-1]]:
            if end - start > 2 * CARD_LENGTHS[-1]:
                break
            places = [place for place in range(start, end) if text[place].isdigit()]
            if len(places) in CARD_LENGTHS and passes_luhn_check("".join(text[p] for p in places)):
                for place in places[:-4]:
                    masked[place] = "*"
    return "".join(masked)


def mask_value(found: re.Match[str]) -> str:
    # A string is decoded first, because JSON may write a digit as an escape.
    value: str = json.loads(found[0]) if found[0].startswith('"') else found[0]
    is_fraction = not found[0].startswith('"') and not value.isdigit()
    masked = value if is_fraction else GROUPS_OF_DIGITS.sub(mask_groups, value)
    return found[0] if masked == value else json.dumps(masked)


def on_message(context: Context, message: Message) -> None:
    text = message.text
    try:
        json.loads(text.removeprefix("\ufeff"), parse_int=str)
    except (ValueError, RecursionError):
        raise Reject("the body is not JSON") from None
    message.text = STRING_OR_NUMBER.sub(mask_value, text)
