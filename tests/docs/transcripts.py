"""Reads a `console` block of the manual, and compares the output that it shows with what a command printed.

The comparison is word for word, with these allowances and no others:

- Blank lines and the width of a space do not count.
- A line of `...` stands for any lines, or none. Within a line, `...` stands for any text.
- A number with an exponent or with more than four decimals may carry rounding noise, so it need only have the
  same sign and be within a factor of ten. Every other number must be the same.
- A run of twelve or more hexadecimal digits is a content hash, and stands for any other such run.
"""

import re

HASH = r"(?<![\w.])[0-9a-f]{12,}\b"
NOISY = r"\d+(?:\.\d+)?e[-+]\d+|\d+\.\d{5,}"
NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)"


def exchanges(block):
    """Each `$ command` of a block, with the output shown below it. A backslash continues a command."""
    parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", block, flags=re.MULTILINE)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def same_line(shown, printed):
    pattern, numbers = "", []
    for index, part in enumerate(re.split(rf"(\.\.\.|{HASH}|{NOISY})", shown)):
        if index % 2 == 0:
            pattern += re.escape(part)
        elif part == "...":
            pattern += ".*?"
        elif re.fullmatch(NOISY, part):
            pattern += NUMBER
            numbers.append(float(part))
        else:
            pattern += HASH
    found = re.fullmatch(pattern, printed)
    return bool(found) and all(
        number / 10 <= float(text) <= number * 10
        for number, text in zip(numbers, found.groups(), strict=True)
    )


def first_difference(shown, printed):
    """The first shown line that was not printed where it is shown, or None if the two agree."""
    printed = lines(printed)
    places = {0}  # How many printed lines the shown lines so far could stand for.
    for line in lines(shown):
        if line == "...":
            places = set(range(min(places), len(printed) + 1))
        else:
            places = {at + 1 for at in places if at < len(printed) and same_line(line, printed[at])}
        if not places:
            return line
    return None if len(printed) in places else "(more was printed than is shown)"
