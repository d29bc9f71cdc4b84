"""An NDL net once its macros are expanded and its names resolved."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from netbrew.errors import Origin, SpecError
from netbrew.formats.cntk.syntax import Name
from netbrew.formats.cntk.text import Text

Role: TypeAlias = Literal["feature", "label", "criterion", "evaluation", "output"]
Argument: TypeAlias = "Site | Text | tuple[Site | Text, ...]"


@dataclass(eq=False)
class Site:
    """One call of a function: a node, as CNTK would have it."""

    name: str
    """In full, as in `CE.BFF.FF.P`."""
    function: str
    """Its first name, whichever alias was written."""
    origin: Origin
    arguments: list[Argument] = field(default_factory=list)
    options: dict[str, Argument] = field(default_factory=dict)

    @cached_property
    def inputs(self) -> list["Site"]:
        return [argument for argument in self.arguments if isinstance(argument, Site)]

    @property
    def is_delay(self) -> bool:
        return self.function in ("PastValue", "FutureValue")

    @property
    def is_input(self) -> bool:
        return self.function in ("InputValue", "ImageInput")

    @property
    def is_parameter(self) -> bool:
        return self.function in ("LearnableParameter", "ImageParameter")


@dataclass(frozen=True)
class Net:
    sites: list[Site]
    aliases: dict[str, Site]
    """Other names of nodes: those of macro calls, and `a` in `a = b`."""
    roles: dict[Role, dict[Site, str]]
    """Each node with the name by which it was given the role."""
    warnings: tuple[str, ...]

    @property
    def is_recurrent(self) -> bool:
        return any(site.is_delay for site in self.sites)

    @property
    def criterion(self) -> Site | None:
        """Only the first is trained."""
        return next(iter(self.roles["criterion"]), None)


def as_node(argument: Argument, origin: Origin) -> Site:
    if isinstance(argument, Site):
        return argument
    if isinstance(argument, tuple):
        raise SpecError("a node is needed, not a list", origin)
    origin = Origin(argument.origin.file, argument.origin.line, origin.name)
    if isinstance(argument, Name):
        raise SpecError(not_defined(argument), origin)
    hint = f"; write Constant({argument.text})" if argument.is_number else ""
    raise SpecError(f"a node is needed, not {argument}{hint}", origin)


def not_defined(name: Name) -> str:
    hint = ": NDL has no arithmetic, as BrainScript has" if set(name.text) & set("*/+") else ""
    return f"{name} is not defined here{hint}"
