"""Checks a dashboard against Grafana's JSON schemas: check_schemas.py SCHEMAS DASHBOARD"""

import json
import sys
from pathlib import Path

from jsonschema import Draft7Validator

schemas, dashboard_file = map(Path, sys.argv[1:])


def repaired(node):
    """Mends two faults for which the schemas refuse the SDK's own output."""
    # They write "any value" as an object.
    if node.get("additionalProperties") == {} and "properties" not in node:
        node.pop("type", None)
    # They leave out the constant that tells a union's members apart.
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    return node


def faults(schema_name, definition, value):
    text = (schemas / f"{schema_name}.json").read_text()
    schema = json.loads(text, object_hook=repaired)
    schema["$ref"] = f"#/definitions/{definition}"
    for error in Draft7Validator(schema).iter_errors(value):
        for cause in error.context or [error]:
            yield f"{schema_name} {cause.json_path}: {cause.message[:200]}"


dashboard = json.loads(dashboard_file.read_text())
found = list(faults("dashboard", "Dashboard", dashboard))
for panel in dashboard["panels"]:
    kind = panel["type"]
    if kind in ("stat", "table", "timeseries"):
        found += faults(kind, "Options", panel["options"])
    if kind in ("table", "timeseries"):
        custom = panel["fieldConfig"]["defaults"]["custom"]
        found += faults(kind, "FieldConfig", custom)
        for override in panel["fieldConfig"]["overrides"]:
            for item in override["properties"]:
                if item["id"].startswith("custom."):
                    changed = {item["id"].removeprefix("custom."): item["value"]}
                    found += faults(kind, "FieldConfig", custom | changed)
print("\n".join(found))
sys.exit(bool(found))
