"""The base class of all settings, and the types that their values share.

Every section of a configuration is a pydantic model that derives from ``Section``. This module lies below the
physics, so that a process can declare its settings beside its calculation.
"""

import ast
import difflib
import inspect
import os
import textwrap
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError

Item = TypeVar("Item")


class Located(str):
    """Text from a configuration file. It remembers that file's folder, where a relative path starts."""

    folder: Path | None = None


class DataFile(str):
    """The type of a setting that names a file, whose content then decides whether results are current.

    A relative name is looked for beside the YAML file, and then in the data folders. In a ``Process``,
    ``self.locate`` gives its path.

    >>> class Tabulated(pdfscan.Process):
    ...     coefficients: pdfscan.DataFile
    ...     def read(self):
    ...         return np.loadtxt(self.locate(self.coefficients))
    """

    @classmethod
    def __get_pydantic_core_schema__(cls, _: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        return handler.generate_schema(File)


class SetName(str):
    """The name of a PDF set: an absolute path, or a name to look up in the folders of LHAPDF sets."""


def _resolver(kind: type[str]) -> WrapValidator:
    """A validator that marks text as a ``DataFile`` or a ``SetName``.

    A name that exists beside the configuration becomes an absolute path. Any other is kept, and is looked up later.
    """

    def resolve(value: Any, check: Callable[[Any], str]) -> str:
        text = check(value)
        folder = getattr(value, "folder", None) or Path.cwd()
        path = folder / Path(text).expanduser()
        reserved = kind is SetName and text in ("self", "explored")
        return kind(path.resolve() if not reserved and path.exists() else text)

    return WrapValidator(resolve)


def names_file(path: Path) -> bool:
    """Whether a word of an outside command is the name of a file.

    The word may be any text, even a script that is too long for a file's name, on which ``Path.is_file`` would raise.
    """
    return os.path.isfile(path)  # noqa: PTH113


def _argument(value: Any, check: Callable[[Any], str]) -> str:
    """A word of a command. If it names a file beside the configuration, that file is meant."""
    text = check(value)
    path = (getattr(value, "folder", None) or Path.cwd()) / text
    return DataFile(path.absolute()) if not Path(text).is_absolute() and names_file(path) else text


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def ascending(values: Any) -> Any:
    if any(low >= high for low, high in pairwise(values)):
        raise ValueError("must be in ascending order")
    return values


File = Annotated[str, Field(min_length=1, max_length=1000), _resolver(DataFile)]
PdfName = Annotated[str, Field(min_length=1, max_length=1000), _resolver(SetName)]
Argument = Annotated[str, WrapValidator(_argument)]
#: A list, which may be written as its only item.
Many = Annotated[list[Item], BeforeValidator(_listed, json_schema_input_type=Any)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=1e-8, lt=1)]
Confidence = Annotated[float, Field(ge=10, lt=100)]
Index = Annotated[int, Field(ge=0)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
#: A number, or an expression in the kinematic columns of a data set.
Arithmetic = Annotated[str, Field(min_length=1), WithJsonSchema({"type": ["number", "string"]})]
Flavour = Literal[
    "g", "u", "d", "s", "c", "b", "ubar", "dbar", "sbar", "cbar", "bbar", "uv", "dv", "valence", "sea"
]
Edges = Annotated[list[float], Field(min_length=2, max_length=1001), AfterValidator(ascending)]
Range = Annotated[tuple[float, float], AfterValidator(ascending)]
#: The name of an LHAPDF set to be written. It becomes the name of a folder and of the files in it.
SetTitle = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]*$", max_length=100)]
#: The settings of the section `theory` that can be fitted, as theory parameters of the same names.
QCD_PARAMETERS = ("alpha_s", "mc", "mb")
Order = Literal["lo", "nlo", "nnlo"]
#: The orders of QCD. The position of each is the number of powers of alpha_s beyond the leading one.
ORDERS: tuple[Order, ...] = get_args(Order)


def refuse(key: str, message: str) -> PydanticCustomError:
    """The error for a validator to raise about ``key`` of its section. The message will get the key's full path."""
    return PydanticCustomError("setting", "{message}", {"key": key, "message": message})


def suggestion(word: str, known: Any, closeness: float = 0.6) -> str:
    """A hint at the ``known`` word that ``word`` resembles most, to append to a message; empty if none is close.

    ``closeness`` is difflib's cutoff, from 0 to 1.
    """
    close = difflib.get_close_matches(
        word.lower().replace("-", "_"), [choice.lower() for choice in known], 1, closeness
    )
    return next((f"; did you mean '{choice}'?" for choice in known if [choice.lower()] == close), "")


def choices(annotation: Any) -> Iterator[Any]:
    """The fixed words that a setting with this type annotation offers, such as lo, nlo and nnlo."""
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    elif get_origin(annotation) is not dict:
        for argument in get_args(annotation):
            yield from choices(argument)


def _as_choice(value: Any, offered: list[Any]) -> Any:
    """Put one of the ``offered`` words into lower case. Other text, such as a file's name, is left alone."""
    if isinstance(value, list):
        return [_as_choice(item, offered) for item in value]
    return value.lower() if isinstance(value, str) and value.lower() in offered else value


def add_descriptions(schema: dict[str, Any], section: type[BaseModel]) -> None:
    """Describe each setting in the JSON schema by the text below its declaration.

    pydantic can do this itself, but it then parses the source of every section at every start.
    """
    for owner in reversed(section.__mro__[: section.__mro__.index(BaseModel)]):
        (declaration,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
        for pair in pairwise(ast.iter_child_nodes(declaration)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if (
                    name in schema["properties"]
                ):
                    schema["properties"][name]["description"] = inspect.cleandoc(text)


class Section(BaseModel):
    """A group of settings that cannot be changed, and that refuses unknown keys.

    Fixed words such as NNLO may be written in any letter case, and ``true`` stands for the section with its defaults.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        json_schema_extra=add_descriptions,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if data is True:
            return {}
        if not isinstance(data, dict):
            return data
        tidy = {}
        for key, value in data.items():
            if key not in cls.model_fields:
                raise refuse(str(key), "unknown key" + suggestion(str(key), cls.model_fields))
            offered = list(choices(cls.model_fields[key].annotation))
            tidy[key] = _as_choice(value, offered) if offered else value
        return tidy
