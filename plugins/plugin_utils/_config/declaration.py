"""The one way to declare a variable: an attribute of a `Variables` class.

Its check, its default, its place in ansible-doc and its line in the manual all come from that declaration.
`make generate` writes the roles' defaults and argument specs, and the manual's tables.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar, cast, overload

from .._base.inputs import is_false, is_unset

T = TypeVar("T")
Group = TypeVar("Group", bound="Variables")
# Takes a variable's name and its value as typed. Returns the clean value, or raises a FleetError with that name.
Reader = Callable[[str, Any], T]


@dataclass
class Variable(Generic[T]):
    """A declared variable. On an instance of its class it is the clean value, which is read on first use."""

    reader: Reader[T]
    # In Markdown, with links relative to docs/.
    description: str
    # As a user would type it. None leaves the value None.
    default: Any = None
    # What the manual gives as the default, where that is decided later.
    shown_default: str | None = None
    no_log: bool = False
    # Ansible's type, for a variable that only a role's YAML reads. `raw` leaves the check to the reader.
    spec_type: str = "raw"
    # An operator that was converged with it does not change while it is unset. `false`, or an empty map, ends that.
    remembered: bool = False
    # While it is unset, a host keeps the value with which it last verified. That is stored, so it must be no secret.
    kept: bool = False

    def __set_name__(self, owner: type[Variables], key: str) -> None:
        self.key = key
        self.name = owner.prefix + key

    @overload
    def __get__(self, group: None, owner: type[Variables]) -> Variable[T]: ...

    @overload
    def __get__(self, group: Variables, owner: type[Variables]) -> T: ...

    def __get__(self, group: Variables | None, owner: type[Variables]) -> Variable[T] | T:
        if group is None:
            return self
        # The instance's own attribute hides this descriptor from now on.
        value = vars(group)[self.key] = self.read(group.as_typed(self.key), group.prefix + self.key)
        return value

    def read(self, value: Any, name: str | None = None) -> T:
        """Check a value, or the default if it is unset. An error calls the variable `name`."""
        typed: Any = self.default if is_unset(value) or (self.remembered and is_false(value)) else value
        if typed is None:
            return cast(T, None)  # without a default, T includes None
        return self.reader(name or self.name, typed)


@overload
def variable(reader: Reader[T], description: str, *, default: Any, **details: Any) -> Variable[T]: ...


@overload
def variable(reader: Reader[T], description: str, **details: Any) -> Variable[T | None]: ...


def variable(reader: Reader[Any], description: str, **details: Any) -> Variable[Any]:
    """Declare a variable. One with a default is never None, and mypy knows that."""
    return Variable(reader, description, **details)


class Variables:
    """Variables that belong together. Each is named `prefix` + its attribute's name.

    `lookup` gives a variable's value by its name, as `Task.variable` does. Only those in use are looked up, since
    one that is meant for other hosts may not be ready for templating. `clean` are values that need no check.
    """

    prefix: ClassVar[str] = "accel_"

    def __init__(self, lookup: Callable[[str], Any] = lambda name: None, /, **clean: Any) -> None:
        if unknown := clean.keys() - self.declared():
            raise TypeError(f"{type(self).__name__} has no variable {min(unknown)}")
        self._lookup = lookup
        self._clean = frozenset(clean)
        vars(self).update(clean)

    @classmethod
    def declared(cls) -> dict[str, Variable[Any]]:
        """The declarations by attribute name, those of base classes first."""
        members = {key: member for base in reversed(cls.__mro__) for key, member in vars(base).items()}
        return {key: member for key, member in members.items() if isinstance(member, Variable)}

    @classmethod
    def names(cls) -> list[str]:
        return [cls.prefix + key for key in cls.declared()]

    @classmethod
    def parse(cls: type[Group], variables: Mapping[str, Any], options: Mapping[str, Any] | None = None) -> Group:
        """Check all of them now. A task's option of the attribute's name wins, and an error then names the option."""
        given = {key: value for key, value in (options or {}).items() if not is_unset(value)}
        clean = {key: each.read(given[key], key) for key, each in cls.declared().items() if key in given}
        return cls(variables.get, **clean).checked()

    @classmethod
    def of_options(
        cls: type[Group], options: Mapping[str, Any], lookup: Callable[[str], Any] = lambda name: None
    ) -> Group:
        """Take them from a task's options, or else from `lookup`. Errors name the variables, which roles pass on."""

        def typed(name: str) -> Any:
            option = options.get(name.removeprefix(cls.prefix))
            return lookup(name) if option is None else option

        return cls(typed)

    def as_typed(self, key: str) -> Any:
        """One value, unchecked and without its default."""
        return self._lookup(self.prefix + key)

    def is_given(self, key: str) -> bool:
        return key in self._clean or not is_unset(self.as_typed(key))

    def keeping(self: Group, stored: Mapping[str, Any]) -> Group:
        """These values, with a host's `stored` ones for the kept variables that are unset."""
        kept = {key: each for key, each in self.declared().items() if each.kept and key in stored}
        earlier = {key: each.read(stored[key]) for key, each in kept.items() if not self.is_given(key)}
        return self.replace(**earlier) if earlier else self

    def to_keep(self) -> dict[str, Any]:
        """The values of the kept variables that differ from their defaults."""
        kept = {key: each for key, each in self.declared().items() if each.kept}
        return {key: getattr(self, key) for key, each in kept.items() if getattr(self, key) != each.read(None)}

    def as_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.declared()}

    def checked(self: Group) -> Group:
        """Read every value now, so that a bad one is refused before anything changes."""
        self.as_dict()
        return self

    def replace(self: Group, **clean: Any) -> Group:
        return type(self)(**{**self.as_dict(), **clean})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.as_dict() == other.as_dict()
