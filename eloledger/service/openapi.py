"""The OpenAPI document, made from the table of routes so that it cannot drift from them."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from eloledger.service.replies import JSON, PROBLEM, Problem
from eloledger.service.routing import Access, Route
from eloledger.service.shapes import Id


def document(routes: Sequence[Route]) -> dict[str, Any]:
    kinds = [Id, Problem, *(kind for it in routes for kind in (it.query, it.body, it.returns) if kind is not None)]
    found, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas, components)
    queries = {route.query.__name__ for route in routes if route.query}
    return {
        "openapi": "3.1.0",
        "info": {"title": "eloledger", "version": "1", "description": "Every request is safe to repeat."},
        "paths": paths,
        "components": {
            "schemas": {name: schema for name, schema in components.items() if name not in queries},
            "securitySchemes": {name: {"type": "http", "scheme": "bearer"} for name in ("game", "admin")},
        },
    }


def _operation(route: Route, schemas: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": schemas[Id]} for name in route.pattern.groupindex
    ]
    query = components[route.query.__name__]["properties"] if route.query else {}
    operation = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "description": description,
        "security": [{it.name.lower(): []} for it in Access if it >= route.access > Access.OPEN],
        "parameters": in_path + [{"name": name, "in": "query", "schema": _not_null(it)} for name, it in query.items()],
        "responses": {
            "200": {"description": "Done.", "content": _content(route, schemas[route.returns])},
            "default": {
                "description": "Refused or failed. 429 and 503 come with Retry-After.",
                "content": {PROBLEM: {"schema": schemas[Problem]}},
            },
        },
    }
    if route.body is not None:
        return operation | {"requestBody": {"required": True, "content": _content(route, schemas[route.body])}}
    return operation


def _content(route: Route, schema: dict[str, Any]) -> dict[str, Any]:
    return {kind: {"schema": schema} if kind == JSON else {} for kind in route.content_types}


def _not_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A query has no way to say null: the parameter is left out."""
    if "anyOf" not in schema:
        return schema
    [kind] = [it for it in schema["anyOf"] if it != {"type": "null"}]
    return {**kind, **{key: value for key, value in schema.items() if key not in ("anyOf", "default")}}
