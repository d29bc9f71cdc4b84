"""NDL text as statements and macro definitions."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from netbrew.errors import Origin, SpecError
from netbrew.formats.cntk.text import BRAINSCRIPT, Text, parser, syntax_error

MAX_DEPTH = 100

_NAME = re.compile(r"\w[\w-]{0,199}")
_BRAINSCRIPT = re.compile(r'\.\*|=>|\bBS\.|[\]}]\.\w|\binclude *"|\bSequential *\(|= *\w++ *\{|\bnew +Computation')


class Name(Text):
    """A word without quotes, which stands for itself if nothing has that name."""


@dataclass(frozen=True)
class Call:
    function: Name
    arguments: tuple["Expression", ...]
    options: dict[str, "Expression"]
    """By their keys in lower case."""


Expression: TypeAlias = Text | Call | tuple[Text, ...]


@dataclass(frozen=True)
class Statement:
    name: str | None
    value: Expression
    origin: Origin


@dataclass(frozen=True)
class Macro:
    name: Name
    parameters: tuple[str, ...]
    defaults: dict[str, Expression]
    body: tuple[Statement, ...]


@dataclass
class Script:
    statements: list[Statement] = field(default_factory=list)
    macros: dict[str, Macro] = field(default_factory=dict)
    """By their names in lower case."""

    def read(self, text: Text, *, macros_only: bool = False) -> None:
        for tree in _parsed(text).children:
            assert isinstance(tree, Tree)
            if tree.data != "macro":
                self.statements += [] if macros_only else [_statement(tree, text)]
                continue
            macro = _macro(tree, text)
            if earlier := self.macros.get(macro.name.text.lower()):
                place = earlier.name.origin
                cause = f"the macro {macro.name.text} is already defined at {place.file}:{place.line}"
                raise SpecError(cause, macro.name.origin)
            self.macros[macro.name.text.lower()] = macro


@cache
def _parser() -> Lark:
    return parser("ndl.lark")


def _parsed(text: Text) -> Tree[Token]:
    try:
        return _parser().parse(text.text)
    except UnexpectedCharacters as error:
        raise SpecError('this " is not closed on its line', text.at(error.line)) from None
    except UnexpectedToken as error:
        if _BRAINSCRIPT.search(text.text) or (text.origin.file or "").lower().endswith(".bs"):
            raise SpecError(BRAINSCRIPT, text.at(error.token.line)) from None
        failure = syntax_error(error, text)
        if re.search(r"[\w)] +[*/+-] +[\w(]", text.text.split("\n")[(error.token.line or 1) - 1]):
            raise SpecError(f"{failure.cause}; NDL has no arithmetic, as BrainScript has", failure.origin) from None
        raise failure from None


def _new_name(word: Expression, origin: Origin) -> str:
    if not isinstance(word, Name) or not _NAME.fullmatch(word.text):
        found = f", not {word}" if isinstance(word, Text) else ""
        raise SpecError(f"a name of up to 200 letters, digits and _ is needed here{found}", origin)
    return word.text


def _statement(tree: Tree[Token], text: Text) -> Statement:
    word = _word(str(tree.children[0]), text.at(getattr(tree.children[0], "line", None)))
    if tree.data == "call":
        return Statement(None, _expression(tree, text), word.origin)
    return Statement(_new_name(word, word.origin), _expression(tree.children[1], text), word.origin)


def _macro(tree: Tree[Token], text: Text) -> Macro:
    head, body = _expression(tree.children[0], text), tree.children[1]
    assert isinstance(head, Call) and isinstance(body, Tree)
    origin = head.function.origin
    name = _new_name(head.function, origin)
    if body.data == "call":
        statements = [Statement(name, _expression(body, text), origin)]
    else:
        statements = [_statement(child, text) for child in body.children if isinstance(child, Tree)]
    parameters = tuple(_new_name(argument, origin) for argument in head.arguments)
    return Macro(head.function, parameters, head.options, tuple(statements))


def _word(word: str, origin: Origin) -> Text:
    if word.startswith('"'):
        return Text(word[1:-1], origin)
    return number if (number := Text(word, origin)).is_number else Name(word, origin)


def _expression(tree: Tree[Token] | Token, text: Text, depth: int = 0) -> Expression:
    if isinstance(tree, Token):
        return _word(str(tree), text.at(tree.line))
    words = [child for child in tree.children if isinstance(child, Token)]
    if tree.data == "list":
        return tuple(_word(part, text.at(word.line)) for word in words for part in word.split(":") if part)
    function = Name(str(words[0]), text.at(words[0].line))
    if depth >= MAX_DEPTH:
        raise SpecError(f"calls are nested deeper than the limit of {MAX_DEPTH}", function.origin)
    arguments: list[Expression] = []
    options: dict[str, Expression] = {}
    for child in tree.children[1:]:
        if isinstance(child, Tree) and child.data == "option":
            key, *value = child.children
            options[str(key).lower()] = _expression(value[0], text, depth + 1) if value else Text("", function.origin)
        else:
            arguments.append(_expression(child, text, depth + 1))
    return Call(function, tuple(arguments), options)
