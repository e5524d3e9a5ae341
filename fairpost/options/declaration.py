"""How options are declared: as typed fields of a class, one class for each command.

    class CheckOptions(JudgingOptions):
        expect_rows: Whole[int | None] = Whole("Never pass a file of another length.", least=0)

That line gives the click option with its help, the key of a spec file, the entry in the man page,
the Python keyword with its type, and the check of the value.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar, dataclass_transform

from fairpost.errors import FairpostError, quote, suggestion
from fairpost.frozen import frozen

Given = TypeVar("Given")
Held = TypeVar("Held")
Part = TypeVar("Part", bound="Options")


class Option(Generic[Given, Held]):
    """A field that takes a `Given` from the caller and reads as a `Held`. None means not given."""

    metavar = "TEXT"
    default: Any = None
    repeatable = False

    def __init__(
        self,
        help: str,
        *,
        default: Any = None,
        otherwise: str = "",
        metavar: str = "",
        short: str = "",
    ) -> None:
        """`otherwise` says in words what happens by default, where no single value does."""
        self.help, self.otherwise, self.short = help, otherwise, short
        self.default = self.default if default is None else default
        self.metavar = metavar or self.metavar

    def __set_name__(self, owner: type["Options"], name: str) -> None:
        self.name, self.heading = name, vars(owner).get("heading", Options.heading)
        self.flag = "--" + name.rstrip("_").replace("_", "-")

    def __get__(self, options: "Options", owner: type) -> Held:
        return options.given.get(self.name, self.default)

    def __set__(self, options: "Options", value: Given | None) -> None:
        """Options never change. Type checkers take the keyword's type from this signature."""
        raise AttributeError(f"{self.name} cannot be changed")

    def parse(self, text: str) -> Any:
        """Turn a word of the command line into what a Python caller would pass."""
        return text

    def hold(self, value: Any) -> Any:
        """Check a caller's value, and bring it into the form of `Held`."""
        raise NotImplementedError

    def words(self, value: Any) -> list[str]:
        """Spell a held value as a command line would."""
        items = value if self.repeatable else [value]
        return [word for item in items for word in (self.flag, str(item))]

    def described(self) -> str:
        """The help, followed by the default in square brackets."""
        default = self.otherwise or (
            "" if self.default is None or self.repeatable else self.default
        )
        text = f"{self.help} Repeatable." if self.repeatable else self.help
        return text if default == "" or default is False else f"{text[:-1]} [{default}]."

    def refuse(self, value: Any, way_out: str) -> NoReturn:
        if isinstance(value, list | tuple | set):
            raise FairpostError(
                f"{self.flag} takes one value where it is given {len(value)}. {way_out}"
            )
        plain = isinstance(value, str | int | float)
        shown = quote(value) if plain else f"of type {type(value).__name__}"
        raise FairpostError(f"{self.flag} cannot be {shown}. {way_out}")


@frozen
class Spec:
    """The file that the command line took options from, and the names of those options."""

    path: str
    names: frozenset[str]


@dataclass_transform(kw_only_default=True)
class Options:
    """The options of one run. A command's class has its help as its docstring."""

    command: ClassVar[str]
    summary: ClassVar[str]  # the command's line in `fairpost --help`
    heading: ClassVar[str] = "Options"  # over the options that this class declares, in the help
    prints_rows: ClassVar[bool] = False  # on the command line, -o is standard output by default

    def __init__(self, **keywords: Any) -> None:
        self.spec: Spec | None = keywords.pop("spec", None)
        if not isinstance(self.spec, Spec | None):
            raise FairpostError("spec is for the command line. Pass its keys as keywords.")
        declared = self.declared()
        self.given: dict[str, Any] = {}
        self._used: frozenset[str] = frozenset()
        for name, value in keywords.items():
            if name not in declared:
                hint = suggestion(name, declared)
                raise FairpostError(f"{self.command} has no option {quote(name)}. {hint}")
            held = None if value is None else declared[name].hold(value)
            if isinstance(held, str) and not held.strip():
                raise FairpostError(
                    f"{declared[name].flag} is empty. Give it a value, or leave it out."
                )
            nothing = held is None or held is False or (declared[name].repeatable and not held)
            if not nothing:
                self.given[name] = held
        self.check()

    @classmethod
    def declared(cls) -> dict[str, Option[Any, Any]]:
        """By keyword, the command's own first. A subclass may declare an option anew."""
        found: dict[str, Option[Any, Any]] = {}
        for owner in cls.__mro__:
            for name, value in vars(owner).items():
                if isinstance(value, Option):
                    found.setdefault(name, value)
        return found

    def check(self) -> None:
        """Refuse options that do not go together. Each override calls `super().check()`."""

    def part(self, kind: type[Part]) -> Part:
        """These options as a `kind` or, for a command that has none of that kind, the defaults."""
        return self if isinstance(self, kind) else kind()

    def from_spec(self, name: str) -> bool:
        return self.spec is not None and name in self.spec.names

    def changed(self, **held: Any) -> Self:
        """A copy with these values, which are taken as checked. None restores the default."""
        options = copy(self)
        options.given = {name: v for name, v in (self.given | held).items() if v is not None}
        return options

    def used(self, name: str) -> Self:
        """These options, with one that `refuse_unused` is to let through."""
        options = copy(self)
        options._used = self._used | {name}
        return options

    def refuse_unused(self, name: str, why: str) -> None:
        """Refuse this option if it was given, unless by a spec, which serves other runs too."""
        if name in self.given.keys() - self._used and not self.from_spec(name):
            flag = self.declared()[name].flag
            raise FairpostError(f"{flag} would have no effect: {why}, or leave it out.")

    def command_line(self) -> Iterator[str]:
        """The options that were given, as they would be typed."""
        for name, option in self.declared().items():
            if name in self.given:
                yield from option.words(self.given[name])
        if self.spec:
            yield from ("--spec", self.spec.path)
