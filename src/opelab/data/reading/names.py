"""Column names, however they are spelt, and the user's mapping onto ours."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from opelab.data.outcomes import REWARD, parse_metric
from opelab.errors import DataError

ROLES = (
    *("episode", "step", "state", "action", "reward", "behavior_prob"),
    *("terminated", "truncated", "next_state", "target_action", "target_prob", "weight"),
    *("behavior_density", "target_density", "target_std"),
)
_OF_STATES = ("state", "next_state", "obs_", "next_obs_")
FAMILIES = (
    *("obs_", "next_obs_", "behavior_prob_", "target_prob_", "allowed_"),
    *("action_", "target_action_", "target_std_"),
)
# What surrounds a name or a label without showing: spaces of all widths, byte-order marks and NUL.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\u2060\ufeff"


def fold(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text.strip(PADDING).casefold())
    return re.sub(r"behaviour(?=_prob|_density)", "behavior", re.sub(r"\s+", "_", plain))


def own_name(column: str) -> str:
    """For a column that is asked for as the file names it, whatever role it may also have."""
    return f":{fold(column)}"


class Named(NamedTuple):
    """The file's own names of the columns that count only if they are asked for."""

    features: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()  # as NAME[:lower]
    by: tuple[str, ...] = ()
    cluster: str | None = None
    targets: tuple[str, ...] = ()  # families of columns, as PREFIX*

    @property
    def groups(self) -> list[str]:
        return [*self.by, *([] if self.cluster is None else [self.cluster])]

    @property
    def others(self) -> list[str]:
        """The single columns that are not features, nor the reward."""
        metrics = [name for name, _ in map(parse_metric, self.metrics) if fold(name) != REWARD]
        return [*metrics, *self.groups]


NONE_NAMED = Named()


class Names:
    """`mapping` is from our names to the file's, where a closing * stands for any ending. Without
    `is_log`, any column may be wanted."""

    def __init__(
        self, mapping: Mapping[str, str], named: Named = NONE_NAMED, *, is_log: bool = True
    ) -> None:
        self.mapping = {fold(ours): fold(str(theirs)) for ours, theirs in mapping.items()}
        for ours, theirs in self.mapping.items():
            if ours not in ROLES and not ours.startswith(FAMILIES):
                known = ", ".join([*ROLES, *(f"{family}*" for family in FAMILIES)])
                raise DataError(f"--column {ours}={theirs}: '{ours}' must be one of {known}")
        if named.features and any(ours.startswith(_OF_STATES) for ours in self.mapping):
            raise DataError("--features and --column both say what the state is; give one of them")
        self.named, features = named, list(map(fold, named.features))
        self._names = {*ROLES} - {"weight"} | {*self.mapping.values(), *map(fold, named.others)}
        self._names |= {
            *features,
            *(f"next_{name}" for name in features),
            *map(fold, named.targets),
        }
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
                raise _no_such_column(theirs, headers, source)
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
        roles = mapped + [
            (name, position)
            for position, name in enumerate(folded)
            if name not in names and position not in positions and not name.startswith(families)
        ]
        if self.named.features:
            roles = _with_features(roles, self.named.features, headers, source)
        for wanted, column in {fold(column): column for column in self.named.others}.items():
            if wanted not in folded:
                raise _no_such_column(column, headers, source)
            roles += [(own_name(column), at) for at, name in enumerate(folded) if name == wanted]
        self._refuse_hindsight(roles, headers, source)
        return roles

    def _refuse_hindsight(
        self, roles: list[tuple[str, int]], headers: list[str], source: str
    ) -> None:
        """A state or a segment that tells what came of the action would hide its effect."""
        later = {"action": "the action", REWARD: "the reward"}
        later |= {own_name(parse_metric(x)[0]): "a metric" for x in self.named.metrics}
        if not any(role == "action" for role, _ in roles):
            later |= {role: "the action" for role, _ in roles if re.fullmatch(r"action_\d+", role)}
        outcomes = {at: later[role] for role, at in roles[::-1] if role in later}
        segments = set(map(own_name, self.named.by))
        for role, at in roles:
            is_feature = self.named.features and role.startswith("obs_")
            if at in outcomes and (is_feature or role in segments):
                use = "feature" if is_feature else "segment"
                problem = f"this is {outcomes[at]}, and a {use} must be known before acting"
                raise DataError(f"{problem}; name another", column=headers[at], place=source)


def _with_features(
    roles: list[tuple[str, int]], features: tuple[str, ...], headers: list[str], source: str
) -> list[tuple[str, int]]:
    """These are the state, in place of any columns that are named as one."""
    folded, chosen = [fold(header) for header in headers], list[int]()
    for feature in features:
        whole = re.escape(fold(feature).removesuffix("*")) + ".*" * feature.endswith("*")
        # A list or a record was taken apart.
        found = [at for at, name in enumerate(folded) if re.fullmatch(whole, name)] or [
            at for at, name in enumerate(folded) if re.fullmatch(rf"{whole}_\d+", name)
        ]
        if not found:
            raise _no_such_column(feature, headers, source)
        chosen += [at for at in found if at not in chosen]
    reached = {f"next_{folded[at]}" for at in chosen}
    return [
        *((f"obs_{folded[at]}", at) for at in chosen),
        *(
            (name.replace("next_", "next_obs_", 1), at)
            for at, name in enumerate(folded)
            if name in reached and at not in chosen
        ),
        *((f"unused {role}" if role.startswith(_OF_STATES) else role, at) for role, at in roles),
    ]


def _no_such_column(name: str, headers: list[str], source: str) -> DataError:
    spellings = {fold(header): header for header in headers if header}
    close = get_close_matches(fold(name), spellings, n=1)
    hint = f"it has {', '.join(spellings.values())[:300]}"
    if "," in name:
        hint = "to name several, repeat the option"
    elif close:
        hint += f". Did you mean {spellings[close[0]]}?"
    return DataError(f"there is no such column; {hint}", column=name, place=source)
