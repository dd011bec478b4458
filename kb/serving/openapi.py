"""The OpenAPI description of the verbs that are served."""

from collections.abc import Iterable
from importlib.metadata import version

from prmkb.serving.arguments import Schema, forms_of, takes_list
from prmkb.serving.failures import STATUSES
from prmkb.serving.wording import help_of, in_keywords
from prmkb.verbs.declaration import Parameter, Verb

_ERROR = {
    "type": "object",
    "properties": {"error": {"type": "string"}, "hint": {"type": ["string", "null"]}},
    "required": ["error", "hint"],
}


def description(verbs: Iterable[Verb], needs_token: bool) -> Schema:
    return {
        "openapi": "3.1.0",
        "info": {"title": "prmkb", "version": version("prmkb")},
        "paths": {f"/api/{verb.name}": {"post": _operation(verb)} for verb in verbs},
        "components": {
            "schemas": {"Error": _ERROR},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if needs_token else [],
    }


def _operation(verb: Verb) -> Schema:
    served = [parameter for parameter in verb.parameters if forms_of(parameter)]
    body = {
        "type": "object",
        "properties": {parameter.name: _schema(parameter) for parameter in served},
        "required": [parameter.name for parameter in served if parameter.is_required],
        "additionalProperties": False,
    }
    error = _as_json({"$ref": "#/components/schemas/Error"})
    responses = {str(status): {"description": meaning, **error} for status, meaning in STATUSES.values()}
    answer = {"description": "The result", **_as_json({"type": ["object", "array"]})}
    return {
        "operationId": verb.name,
        "summary": verb.summary,
        "description": in_keywords(verb.help),
        "requestBody": _as_json(body),
        "responses": {"200": answer, **responses},
    }


def _schema(parameter: Parameter) -> Schema:
    choices = [form.schema for form in forms_of(parameter)]
    schema = choices[0] if len(choices) == 1 else {"anyOf": choices}
    if parameter.option.least is not None:
        schema = {**schema, "minimum": parameter.option.least}
    if takes_list(parameter):
        schema = {"anyOf": [*choices, {"type": "array", "items": schema}]}
    if isinstance(parameter.default, str | int | float):
        schema = {**schema, "default": parameter.default}
    return {"description": help_of(parameter), **schema}


def _as_json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
