"""Parses user input into a `Formula` with a Lark grammar. The input is never executed as Python."""

import inspect
import math
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import cast

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from dynalens.backend.errors import DynalensError
from dynalens.backend.labs.formulas.expression import (
    BINARY_FUNCTIONS,
    FUNCTIONS,
    PARAMETERIZED_FUNCTIONS,
    SYMBOLS,
    Formula,
)

MAX_FORMULA_LENGTH = 200  # characters
MAX_FORMULA_DEPTH = 30  # nested operations

_CHARACTER_REPLACEMENTS = str.maketrans(
    dict(zip("−–—×·⋅∙∗÷[]{}", "---*****/()()", strict=True))
    | {"β": "beta", "π": "pi", "ε": "eps", "σ": "sigmoid", "√": "sqrt"}
)
_ASSIGNMENT_PREFIX = re.compile(r"^(y|[a-z] ?\( ?x ?\)) ?=")
_MODULE_PREFIX = re.compile(r"(?<![a-z_])((torch|nn|functional|special|scipy|np|numpy|math|f)\.)+(?=[a-z])")
_LIBRARY_SINC = re.compile(r"\.sinc\b")  # torch and NumPy define it as sin(πx)/(πx)
_IGNORED_OPTIONS = re.compile(r""", ?((inplace ?= ?)?(true|false)|approximate ?= ?['"]none['"]) ?(?=[,)])""")
_ABSOLUTE_VALUE = re.compile(r"\|([^|]+)\|")
_ALIASES = {
    "ln": "log",
    "silu": "swish",
    "hardswish": "hard_swish",
    "maximum": "max",
    "minimum": "min",
    "arctan": "atan",
    "arcsinh": "asinh",
    "leakyrelu": "leaky_relu",
    "expit": "sigmoid",
    "power": "pow",
    "clip": "clamp",
    "clamp_min": "max",
    "clamp_max": "min",
}


class _DelimitedFormula(Formula):
    """A formula whose end is explicit in the text: it is parenthesized, a call, or has a superscript."""


def _make_node(operation: str, *arguments: Formula) -> Formula:
    formula = Formula(str(operation), arguments)
    if formula.depth > MAX_FORMULA_DEPTH:
        raise DynalensError(f"The formula goes more than {MAX_FORMULA_DEPTH} operations deep.")
    return formula


def _rewrite_clamp(x: Formula, min: Formula | None = None, max: Formula | None = None) -> Formula:
    bounded_below = x if min is None else _make_node("max", x, min)
    return bounded_below if max is None else _make_node("min", bounded_below, max)


# Calls that are rewritten as other operations. Their parameter names are torch's.
_REWRITES: dict[str, Callable[..., Formula]] = {
    "pow": lambda x, exponent: _make_node("^", x, exponent),
    "clamp": _rewrite_clamp,
    "normalized_sinc": lambda x: _make_node("sinc", _make_node("*", Formula("pi"), x)),
}
_FUNCTIONS_WITH_SIGNATURE = PARAMETERIZED_FUNCTIONS | _REWRITES
FUNCTION_NAMES = list(FUNCTIONS | _FUNCTIONS_WITH_SIGNATURE)


def _make_alternation(names: Iterable[str]) -> str:
    """Return a regular expression that matches the longest of `names`."""
    return "|".join(sorted(names, key=len, reverse=True))


# Multiplication may be implicit, unless the second factor is a number: "x2" is more likely a typo than 2x.
_GRAMMAR = rf"""
    ?sum: product
        | sum (PLUS | MINUS) product -> build_operation
    ?product: signed
        | product TIMES signed -> build_operation
        | product factor -> build_implicit_product
    ?signed: factor
        | number
        | number POWER signed -> build_operation
        | number SUPERSCRIPT -> build_superscript
        | MINUS signed -> build_negation
        | "+" signed
    ?factor: atom
        | atom POWER signed -> build_operation
        | atom SUPERSCRIPT -> build_superscript
    ?atom: SYMBOL -> build_symbol
        | "(" sum ")" -> build_group
        | FUNCTION "(" arguments ")" -> build_call
        | atom METHOD "(" [arguments] ")" -> build_method_call
    arguments: argument ("," argument)* -> build_argument_list
    argument: [KEYWORD] (sum | NONE | QUOTED_TANH) -> build_argument
    number: NUMBER -> build_number

    PLUS: "+"
    MINUS: "-"
    TIMES: "*" | "/"
    POWER: "^"
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?/
    SUPERSCRIPT: "²" | "³"
    NONE: "none"
    QUOTED_TANH: /['"]tanh['"]/
    KEYWORD.3: /[a-z_]+ ?=/
    METHOD: /\.({_make_alternation([*FUNCTION_NAMES, *_ALIASES])})/
    FUNCTION.2: /{_make_alternation([*FUNCTION_NAMES, *_ALIASES])}/
    SYMBOL: /{_make_alternation(SYMBOLS)}/
    %ignore " "
"""

type _Argument = tuple[Token | None, Formula | Token]  # the keyword, if any, and the value


def _check_implicit_product(left: Formula, right: Formula) -> None:
    """Reject a `right` that could also belong to a denominator or an exponent at the end of `left`."""
    while left.head in ("*", "negative") and not isinstance(left, _DelimitedFormula):
        left = left.arguments[-1]
    if left.head not in ("/", "^") or isinstance(left, _DelimitedFormula):
        return
    first, last = left.arguments
    # e^(2)x and x^2 sin(x) have one conventional interpretation; e^2x and x^2x have two.
    is_clear_power = isinstance(last, _DelimitedFormula) or (left.has_symbol("x") and bool(right.arguments))
    if left.head == "/" or not is_clear_power:
        inner_product = Formula(left.head, (first, Formula("*", (last, right))))
        outer_product = Formula("*", (left, right))
        raise DynalensError(f"“{left} {right}” is ambiguous; write {inner_product} or {outer_product}.")


def _bind_call(name: str, arguments: list[_Argument]) -> Formula:
    """Raise TypeError if `arguments` do not match the signature of the function `name`."""
    positional = [value for keyword, value in arguments if keyword is None]
    keywords = {keyword.rstrip(" ="): value for keyword, value in arguments if keyword is not None}
    if name == "gelu" and keywords.get("approximate") in ("'tanh'", '"tanh"'):
        name = "gelu_tanh"
        del keywords["approximate"]
    literals = {value for value in [*positional, *keywords.values()] if isinstance(value, Token)}
    allowed_literals = {"none"} if name == "clamp" else set()
    if literals - allowed_literals or not positional or positional[0] in literals:
        raise TypeError(f"{name} requires formulas as arguments, got {arguments!r}.")
    arity = 2 if name in BINARY_FUNCTIONS else 1
    if name in FUNCTIONS and len(positional) == arity and not keywords:
        return _make_node(name, *cast(list[Formula], positional))
    if (function := _FUNCTIONS_WITH_SIGNATURE.get(name)) is None:
        raise TypeError(f"{name} requires exactly {arity} positional arguments, got {arguments!r}.")
    bound = inspect.signature(function).bind(*positional, **keywords)
    bound.apply_defaults()
    values = [None if value == "none" else value for value in bound.args]
    if name in _REWRITES:
        return _REWRITES[name](*values)
    return _make_node(
        name, *(value if isinstance(value, Formula) else parse_formula(str(value)) for value in values)
    )


@v_args(inline=True)
class _FormulaBuilder(Transformer[Token, Formula]):
    """Lark calls the method that a rule's alias in `_GRAMMAR` names."""

    def build_number(self, digits: Token) -> Formula:
        if math.isinf(value := float(digits)):
            raise DynalensError(f"The number {digits[:20]} is too large.")
        return Formula(value)

    def build_symbol(self, name: Token) -> Formula:
        return Formula(str(name))

    def build_operation(self, left: Formula, operator: Token, right: Formula) -> Formula:
        return _make_node(operator, left, right)

    def build_implicit_product(self, left: Formula, right: Formula) -> Formula:
        _check_implicit_product(left, right)
        return _make_node("*", left, right)

    def build_group(self, content: Formula) -> Formula:
        return _DelimitedFormula(*content)

    def build_superscript(self, base: Formula, digit: Token) -> Formula:
        return _DelimitedFormula(*_make_node("^", base, Formula(2.0 if digit == "²" else 3.0)))

    def build_negation(self, _: Token, argument: Formula) -> Formula:
        return _make_node("negative", argument)

    def build_argument(self, keyword: Token | None, value: Formula | Token) -> _Argument:
        return keyword, value

    def build_argument_list(self, *arguments: _Argument) -> list[_Argument]:
        return list(arguments)

    def build_call(self, name: str, arguments: list[_Argument]) -> Formula:
        canonical_name = _ALIASES.get(name, name)
        try:
            return _DelimitedFormula(*_bind_call(canonical_name, arguments))
        except TypeError:
            if canonical_name in _FUNCTIONS_WITH_SIGNATURE:
                expected = "other arguments"
            else:
                expected = "two values" if canonical_name in BINARY_FUNCTIONS else "one value"
            raise DynalensError(f"“{name}” takes {expected}, as in {_format_example_call(name)}.") from None

    def build_method_call(self, receiver: Formula, name: Token, arguments: list[_Argument] | None) -> Formula:
        return self.build_call(name.removeprefix("."), [(None, receiver), *(arguments or [])])


_PARSER = Lark(_GRAMMAR, start="sum", parser="lalr", lexer="basic", transformer=_FormulaBuilder())


def parse_formula(source: str) -> Formula:
    """Raise DynalensError, with a one-sentence message for the user, if `source` is invalid."""
    if len(source) > MAX_FORMULA_LENGTH:
        raise DynalensError(
            f"The formula has {len(source):,} characters, and the limit is {MAX_FORMULA_LENGTH}."
        )
    text = _normalize_source(source)
    if not text:
        raise DynalensError("The formula is empty.")
    try:
        list(_PARSER.lex(text))  # report an unknown name first: it is more informative than a syntax error
        formula = _PARSER.parse(text)
    except UnexpectedCharacters as error:
        raise DynalensError(_describe_lexer_error(text, error.pos_in_stream or 0)) from None
    except UnexpectedToken as error:
        raise DynalensError(_describe_syntax_error(text, error.token)) from None
    assert isinstance(formula, Formula)
    return formula


def _normalize_source(source: str) -> str:
    text = " ".join(source.lower().translate(_CHARACTER_REPLACEMENTS).split()).replace("**", "^")
    text = _LIBRARY_SINC.sub(".normalized_sinc", text)
    for pattern in _ASSIGNMENT_PREFIX, _MODULE_PREFIX, _IGNORED_OPTIONS:
        text = pattern.sub("", text)
    while _ABSOLUTE_VALUE.search(text):  # the grammar cannot distinguish an opening "|" from a closing one
        text = _ABSOLUTE_VALUE.sub(r" abs(\1)", text)
    return text.strip()


def _format_example_call(name: str) -> str:
    canonical_name = _ALIASES.get(name, name)
    if function := _FUNCTIONS_WITH_SIGNATURE.get(canonical_name):
        return f"{name}({', '.join(inspect.signature(function).parameters)})"
    return f"{name}(x, 0)" if canonical_name in BINARY_FUNCTIONS else f"{name}(x)"


def _describe_lexer_error(text: str, index: int) -> str:
    for word in re.finditer(r"[^\W\d]+", text):
        if word.start() <= index < word.end():
            if matches := get_close_matches(word[0], [*FUNCTION_NAMES, *SYMBOLS], n=1, cutoff=0.7):
                hint = f"the nearest is {matches[0]}"
            else:
                hint = "the input is x, and the one parameter is beta"
            return f"“{word[0][:20]}” is not a known name; {hint}."
    character = text[index]
    if character == "|":
        return "A bar “|” has no partner; abs(x) works too."
    if character in "<>≤≥?":
        return "A formula cannot hold a condition; use max, min or sign instead."
    description = f"“{character}”" if character.isprintable() else "An invisible character"
    return f"{description} has no meaning in a formula."


def _describe_syntax_error(text: str, token: Token) -> str:
    if text.count("(") > text.count(")"):
        return "A bracket is never closed."
    if text.count("(") < text.count(")"):
        return "A bracket is closed that was never opened."
    is_at_end = token.type == "$END"
    previous_tokens = list(_PARSER.lex(text if is_at_end else text[: token.start_pos].rstrip()))
    if previous_tokens and previous_tokens[-1].type == "FUNCTION":
        name = previous_tokens[-1]
        return f"“{name}” needs brackets, as in {_format_example_call(name)}."
    if is_at_end:
        return f"The formula ends too soon, after “{text[-1]}”."
    if token.type == "NUMBER":
        return f"A sign such as * or ^ is missing before “{token[:20]}”."
    if previous_tokens:
        return f"“{token}” cannot follow “{previous_tokens[-1][:20]}” here."
    return f"A formula cannot start with “{token}”."
