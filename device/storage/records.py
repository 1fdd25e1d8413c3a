"""Validates untrusted values as dataclasses, with pydantic's core.

Importing pydantic itself takes longer than a whole command to the lock, so the records that those
commands read are plain dataclasses. A field's type gives its schema, which `Annotated` metadata
from this module refines. `__post_init__` may raise `ValueError`, and a static method
`prepare_values` receives a record's values before they are validated.
"""

from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic_core import SchemaValidator, core_schema

Record = TypeVar("Record")
SchemaModifier = Callable[[Any], Any]
_ExtraKeys = Literal["forbid", "ignore"]


def constrain_field(**constraints: object) -> SchemaModifier:
    """Return metadata that adds keys of a core schema, such as `ge` or `max_length`."""
    return lambda schema: schema | constraints


def require_pattern(pattern: str, description: str) -> SchemaModifier:
    """Return metadata that makes a string match `pattern`. An error quotes `description`."""
    return lambda schema: core_schema.custom_error_schema(
        schema | {"pattern": pattern}, "pattern", custom_error_message=f"must be {description}"
    )


def convert_field(convert: Callable[[Any], object]) -> SchemaModifier:
    """Return metadata that passes a field's value through `convert` before it is validated."""
    return lambda schema: core_schema.no_info_before_validator_function(convert, schema)


def validate_record(
    record_type: type[Record], values: object, *, strict: bool = False, extra: _ExtraKeys = "forbid"
) -> Record:
    """Return `values` as a `record_type`, or raise `pydantic_core.ValidationError`.

    With `strict`, no value is converted from another type, such as a number from a string.
    """
    validator = _create_validator(cast(type, record_type), extra)
    return cast(Record, validator.validate_python(values, strict=strict))


def get_nondefault_values(record: Any) -> dict[str, Any]:
    """Return the fields of the dataclass `record` that differ from their defaults."""
    return {
        field.name: value
        for field in fields(record)
        if (value := getattr(record, field.name)) != field.default
    }


@cache
def _create_validator(record_type: type, extra: _ExtraKeys) -> SchemaValidator:
    return SchemaValidator(_build_schema(record_type, extra))


def _build_schema(annotation: Any, extra: _ExtraKeys) -> Any:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        schema = _build_schema(arguments[0], extra)
        for modify_schema in arguments[1:]:
            schema = modify_schema(schema)
        return schema
    if origin is Literal:
        return core_schema.literal_schema(list(arguments))
    if origin in (Union, UnionType):
        (value_type,) = (argument for argument in arguments if argument is not NoneType)
        return core_schema.nullable_schema(_build_schema(value_type, extra))
    if origin is list:
        return core_schema.list_schema(_build_schema(arguments[0], extra))
    if origin is tuple:
        return core_schema.tuple_schema([_build_schema(arguments[0], extra)], variadic_item_index=0)
    if origin is dict:
        return core_schema.dict_schema(*(_build_schema(argument, extra) for argument in arguments))
    if annotation in (bool, int, float, str, datetime):
        return {"type": annotation.__name__}
    if not is_dataclass(annotation):
        raise TypeError(f"A record cannot have a field of type {annotation}.")
    return _build_record_schema(annotation, extra)


def _build_record_schema(record_type: Any, extra: _ExtraKeys) -> Any:
    field_schemas = {
        field.name: core_schema.typed_dict_field(
            _build_schema(field.type, extra),
            required=field.default is MISSING and field.default_factory is MISSING,
        )
        for field in fields(record_type)
    }
    schema = core_schema.no_info_after_validator_function(
        lambda values: record_type(**values),
        core_schema.typed_dict_schema(field_schemas, extra_behavior=extra),
    )
    prepare_values = getattr(record_type, "prepare_values", None)
    return convert_field(prepare_values)(schema) if prepare_values else schema
