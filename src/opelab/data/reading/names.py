"""Column names, however they are spelt, and the user's mapping onto ours."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from opelab.errors import DataError

ROLES = (
    *("episode", "step", "state", "action", "reward", "behavior_prob"),
    *("terminated", "truncated", "next_state", "target_action", "target_prob", "weight"),
)
FAMILIES = ("obs_", "next_obs_", "behavior_prob_", "target_prob_", "allowed_")
# What surrounds a name or a label without showing: spaces of all widths, byte-order marks and NUL.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\u2060\ufeff"


def fold(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text.strip(PADDING).casefold())
    return re.sub(r"\s+", "_", plain).replace("behaviour_prob", "behavior_prob")


class Names:
    """`mapping` is from our names to the file's, where a closing * stands for any ending. Without
    `is_log`, any column may be wanted."""

    def __init__(self, mapping: Mapping[str, str], *, is_log: bool = True) -> None:
        self.mapping = {fold(ours): fold(str(theirs)) for ours, theirs in mapping.items()}
        for ours, theirs in self.mapping.items():
            if ours not in ROLES and not ours.startswith(FAMILIES):
                known = ", ".join([*ROLES, *(f"{family}*" for family in FAMILIES)])
                raise DataError(f"--column {ours}={theirs}: '{ours}' must be one of {known}")
        self._names = {*ROLES} - {"weight"} | {*self.mapping.values()}
        self._prefixes = (*FAMILIES, *(x[:-1] for x in self._names if x.endswith("*")))
        self._holders = {
            name[:end]
            # A list called `allowed` is as likely to hold the actions themselves as their flags.
            for name in (*self._names, *(x for x in self._prefixes if x != "allowed_"))
            for end, character in enumerate(name)
            if character == "_"
        }
        self._is_log = is_log

    def _is_known(self, folded: str) -> bool:
        return folded in self._names or folded.startswith(self._prefixes)

    def count_known(self, headers: Iterable[str]) -> int:
        return sum(map(self._is_known, set(map(fold, headers))))

    def wants(self, header: str) -> bool:
        """Whether it may have a role, or be a list or a record that holds a column which has."""
        return not self._is_log or self._is_known(name := fold(header)) or name in self._holders

    def positions(self, headers: list[str], source: str) -> list[tuple[str, int]]:
        """Our name for each column. A mapped column displaces the file's own of that name."""
        folded = [fold(header) for header in headers]
        mapped: list[tuple[str, int]] = []
        for ours, theirs in self.mapping.items():
            found = [
                (ours.replace("*", name[len(theirs) - 1 :]), position)
                for position, name in enumerate(folded)
                if name == theirs or (theirs.endswith("*") and name.startswith(theirs[:-1]))
            ]
            if not found:
                problem = (
                    f"there is no such column; it has {', '.join(filter(None, headers))[:300]}"
                )
                raise DataError(problem, column=theirs, place=source)
            mapped += found
        families = tuple(ours[:-1] for ours in self.mapping if ours.endswith("*"))
        names = {name for name, _ in mapped}
        # A weight may be any column, and the target may be the behaviour policy.
        positions = {
            position
            for name, position in mapped
            if name != "weight"
            and not (name.startswith("target_") and folded[position].startswith("behavior_"))
        }
        return mapped + [
            (name, position)
            for position, name in enumerate(folded)
            if name not in names and position not in positions and not name.startswith(families)
        ]
