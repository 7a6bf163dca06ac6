"""What labs call their columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import key, squashed
from neurocensus.io.tables.numbers import NARROW, Value, as_label, is_text

_COUNT = r"(?:n|no|nr|num|number|count|counts|total)"
_CELLS = r"(?:cells?|neurons?)"


def _counted(noun: str) -> str:
    return rf"(?:{_COUNT}{{1,2}}(?:of)?)?{noun}{_CELLS}?{_COUNT}{{0,2}}"


@dataclass(frozen=True)
class Role:
    """A column with a meaning: the option that names it, and its usual names, best first."""

    option: str
    patterns: tuple[str, ...]

    def rank(self, name: Value) -> int | None:
        if not is_text(name):
            return None
        plain = squashed(name)
        return next((i for i, p in enumerate(self.patterns) if re.fullmatch(p, plain)), None)

    def matches(self, names: Sequence[Value], wanted: str | None = None) -> list[int]:
        """The places of the names that fit best: the user's, or else the usual ones."""
        if wanted is not None:
            return called(names, wanted)
        ranks = [self.rank(name) for name in names]
        best = min((rank for rank in ranks if rank is not None), default=-1)
        return [index for index, rank in enumerate(ranks) if rank == best]


_SUBJECT = r"(?:brain|animal|mouse|mice|rat|subject|specimen)s?"
_ID = r"(?:id|name|no|nr|number|code)?"
BRAIN = Role(
    "--brain",
    (f"brain{_ID}", _SUBJECT + _ID, "id|name", f"(?:sample|case){_ID}", f"experiment{_ID}"),
)
STARTERS = Role(
    "--starters", ("starters?", _counted("starters?"), _counted(f"start{_CELLS}"), "ns")
)
INPUTS = Role(
    "--inputs",
    (
        "inputs?",
        _counted("(?:all|wholebrain)?(?:inputs?|presynaptic)"),
        rf"wholebrain|(?:grand)?total{_CELLS}?{_COUNT}?",
    ),
)
AREA = Role("--area", (r"(?:brain|input)?(?:area|region|structure)s?(?:name|acronym)?", "acronym"))
COUNT = Role(
    "--count", (rf"{_CELLS}?counts?|{_COUNT}?(?:of)?{_CELLS}", INPUTS.patterns[1], "n|value")
)
SIDE = Role("--side", ("hemisphere|side|laterality",))

MEASURE = re.compile(rf"{_COUNT}?(?:of)?{_CELLS}?{_COUNT}?")
SHARE = re.compile(r"(?:%|percent(?:age)?s?|pct|fractions?|proportions?)(?:of\w+)?")
LABELS = re.compile(
    r"\b(notes?|comments?|remarks?|id|name|group|condition|genotype|line|strain|cage|litter|batch"
    r"|cohort|sex|age|date|dob|virus|file|path|treatment|dose|target|injection|brain|animal|mouse)\b"
)
"""Columns that describe a brain, and so may mix numbers with text."""

_SUMS = r"(sub|grand)?totals?|totale|totaal|sum|summe|somme|gesamt|means?|averages?|avg|mittelwert"
_STATISTICS = r"sd|std|stdev|st dev|sem|se|s [de]( m)?|min|max|n|count"


def is_summary(label: Value) -> bool:
    """Whether a row's label is that of a total, a mean or the like."""
    if not isinstance(label, str) or label.startswith(("=", "+", "-", "@")):
        return False  # a name that merely looks like a formula
    words = key(label)
    numbered = re.search(rf"\b({_SUMS}) \d+$", words)
    return bool(
        re.fullmatch(r"all( \w+)?|overall|median", words)
        or (re.search(rf"\b({_SUMS})\b", words) and not numbered)
    )


def is_statistic(label: Value) -> bool:
    """Whether a label is a statistic's if it follows a mean. Elsewhere N or Max is a name."""
    return bool(re.fullmatch(_STATISTICS, key(label)))


def is_remark(label: Value) -> bool:
    return bool(re.fullmatch(r"(note|comment|remark)s?", key(label)))


def loosely(label: Value) -> str:
    """A group's name, with what typing changes taken out: "WT." is "wt", but "+/-" is not "+/+"."""
    return as_label(label).translate(NARROW).casefold().removesuffix(".")


def called(names: Sequence[Value], wanted: str) -> list[int]:
    """The places of a name: as spelt, or failing that in any case and spacing."""

    def plain(name: Value) -> str:
        return re.sub(r"[\s_]", "", loosely(name))

    exact = [index for index, name in enumerate(names) if name == wanted.strip()]
    target = plain(wanted)
    return exact or [index for index, name in enumerate(names) if target and plain(name) == target]


def find(
    role: Role, wanted: str | None, names: Sequence[str], places: Sequence[str], where: str
) -> int | None:
    """The one column with this role. The user may give its name, or its place ("column F")."""
    found = role.matches(names, wanted)
    if wanted is not None and not (found := found or called(places, wanted)):
        raise InputError(
            f"{where} has no {wanted!r} ({role.option}). It has {listing(filter(None, names), 30)}."
        )
    if len(found) > 1:
        options = listing(f"{names[index]!r} in {places[index]}" for index in found)
        raise InputError(
            f"{where}: {role.option.lstrip('-')} could be any of {options}. "
            f'Choose one, as in {role.option} "{places[found[0]]}".'
        )
    return found[0] if found else None
