"""Tells what an argument or a result consists of."""

from __future__ import annotations

import copyreg
import enum
import types
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import SUPPORTED_NODES

TENSORS = (torch.Tensor, torch.nn.Parameter)
PRIMITIVES = (type(None), bool, int, float, str)
_BY_VALUE = (complex, bytes, range, torch.device, torch.Size)
_BY_IDENTITY = (
    *(torch.dtype, torch.layout, torch.memory_format, enum.Enum, type, type(...), torch.nn.Module),
)
_HEAP_TYPE = 1 << 9


class Kind(enum.Enum):
    TENSOR = enum.auto()
    VALUE = enum.auto()  # Its repr says all.
    IDENTITY = enum.auto()  # Only the same object is like it.
    TUPLE = enum.auto()  # A named one too.
    LIST = enum.auto()
    RECORD = enum.auto()  # A dict or a dataclass, which is all items and attributes.
    OBJECT = enum.auto()  # Of a class that is written in Python, so that it is all attributes.
    PYTREE = enum.auto()
    OPAQUE = enum.auto()


class UnsupportedType(Exception):
    """The message names an object's type, its problem and a remedy."""

    def __init__(self, obj: object, problem: str = "") -> None:
        if not problem and isinstance(obj, torch.Tensor):
            problem = "is opaque; use plain tensors"
        problem = problem or "is opaque; keep tensors and plain values in containers or attributes"
        super().__init__(f"a {type(obj).__module__}.{type(obj).__qualname__}, which {problem}")


def _is_numpy_number(obj: Any) -> bool:
    return type(obj).__module__ == "numpy" and type(obj).__name__.startswith(
        ("int", "uint", "float", "bool")
    )


def _is_stateless_function(obj: Any) -> bool:
    if isinstance(obj, types.BuiltinFunctionType):
        return isinstance(obj.__self__, (type(None), type, types.ModuleType))
    return isinstance(obj, types.FunctionType) and obj.__closure__ is None


def _is_named_tuple(obj: Any) -> bool:
    has_fields = hasattr(obj, "_fields") or hasattr(obj, "n_sequence_fields")
    return isinstance(obj, tuple) and has_fields and not getattr(obj, "__dict__", None)


def _is_python_class(cls: type) -> bool:
    if hasattr(cls, "__del__") or not all(base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1]):
        return False
    try:
        object.__new__(cls)
    except TypeError:  # A base that is written in C makes its instances.
        return False
    return True


def _slots(cls: type) -> list[str]:
    names: list[str] = copyreg._slotnames(cls)  # type: ignore[attr-defined]
    return names


def kind_of(obj: Any, looks_inside: bool = True) -> Kind:
    cls = type(obj)
    if cls in TENSORS:
        return Kind.TENSOR
    if isinstance(obj, _BY_IDENTITY) or _is_stateless_function(obj):
        return Kind.IDENTITY
    if cls in PRIMITIVES or cls in _BY_VALUE or _is_numpy_number(obj):
        return Kind.VALUE
    if cls is list:
        return Kind.LIST
    if cls is tuple or _is_named_tuple(obj):
        return Kind.TUPLE
    is_dataclass = hasattr(cls, "__dataclass_fields__") and not isinstance(obj, (list, tuple, set))
    if is_dataclass or cls in (dict, OrderedDict, types.SimpleNamespace):
        return Kind.RECORD
    if not _is_python_class(cls):
        return Kind.PYTREE if cls in SUPPORTED_NODES else Kind.OPAQUE
    # Attributes are all of its state, which its leaves need not be.
    inside = attributes_of(obj).values() if looks_inside and cls in SUPPORTED_NODES else ()
    return Kind.PYTREE if any(kind_of(it, False) is Kind.OPAQUE for it in inside) else Kind.OBJECT


def has_only_dict(obj: Any) -> bool:
    """Whether `__dict__` is all there is to each object of its class."""
    cls = type(obj)
    is_object = kind_of(obj, False) is Kind.OBJECT and cls not in SUPPORTED_NODES
    return is_object and cls.__dictoffset__ != 0 and not _slots(cls)


def attributes_of(obj: Any) -> dict[str, Any]:
    cls = type(obj)
    found = dict(object.__getattribute__(obj, "__dict__")) if cls.__dictoffset__ else {}
    for name in _slots(cls):
        try:
            found[name] = object.__getattribute__(obj, name)
        except AttributeError:
            continue
    return found


def dict_type(obj: Any) -> Any:
    """The class whose methods get at a dict's items, whatever its own class overrides."""
    return OrderedDict if isinstance(obj, OrderedDict) else dict


def items_of(obj: Any) -> dict[Any, Any]:
    return dict(dict_type(obj).items(obj)) if isinstance(obj, dict) else {}


def flatten(obj: Any) -> tuple[list[Any], Any]:
    """A pytree's children and its context."""
    children, context = SUPPORTED_NODES[type(obj)].flatten_fn(obj)
    return list(children), context


def argument_parts(obj: Any) -> tuple[Any, ...] | str | None:
    """For what is no tensor, primitive, tuple, list or dict.

    Gives those that stand for it in a signature, None if its identity does, or why nothing can.
    """
    if type(obj) is slice:
        return obj.start, obj.stop, obj.step
    match kind_of(obj):
        case Kind.IDENTITY:
            return None
        case Kind.VALUE:
            return (repr(obj),)
        case Kind.TUPLE:
            return tuple(obj)
        case Kind.RECORD | Kind.OBJECT:
            return items_of(obj), attributes_of(obj)
        case Kind.PYTREE:
            return flatten(obj)
    return f"an argument is {UnsupportedType(obj)}"


def leaves(obj: Any, name: str, seen: dict[int, Any]) -> Iterator[tuple[Any, str]]:
    """What an argument holds, with names such as "batch.mask"."""
    if type(obj) in PRIMITIVES or id(obj) in seen:
        return
    seen[id(obj)] = obj
    match kind_of(obj):
        case Kind.TUPLE | Kind.LIST:
            children = dict(zip(getattr(obj, "_fields", range(len(obj))), obj, strict=False))
        case Kind.RECORD | Kind.OBJECT:
            children = items_of(obj) | attributes_of(obj)
        case Kind.PYTREE:
            children = dict(enumerate(flatten(obj)[0]))
        case _:
            yield obj, name
            return
    for key, child in children.items():
        yield from leaves(child, f"{name}.{key}", seen)
