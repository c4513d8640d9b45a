"""The JSON Schema of a study file, with which editors complete and check it.

schema.json is made from the models and the manual by `python -m tests.study.schema`.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError

from conservai_geo.plugin import Analysis
from conservai_geo.plugin.discovery import installed_plugins

SCHEMA = Path(__file__).with_name("schema.json")


def study_schema() -> dict[str, Any]:
    """Return the published schema, with the keys of the plugins that are installed here."""
    schema = json.loads(SCHEMA.read_bytes())
    source, analyses = schema["$defs"]["Source"], schema["properties"]["analyses"]
    for found in installed_plugins():
        if found.plugin is None:
            continue
        prefix = f"{found.name}."
        try:
            own = found.plugin.options.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        except PydanticUserError:  # pydantic cannot describe every type
            continue
        schema["$defs"] |= {prefix + name: x for name, x in own.pop("$defs", {}).items()}
        own = _also_one_for_a_list(own)
        if issubclass(found.plugin, Analysis):
            analyses.setdefault("properties", {})[found.name] = own
        else:
            source["properties"]["plugin"].setdefault("examples", []).append(found.name)
            own["properties"] |= {"plugin": {}, "dates": {}}
            named = {"properties": {"plugin": {"const": found.name}}, "required": ["plugin"]}
            source.setdefault("allOf", []).append({"if": named, "then": own})
    return schema


def _also_one_for_a_list(node: Any) -> Any:
    """Plugins commonly take one name or file without brackets, and an editor must not flag that."""
    if isinstance(node, list):
        return list(map(_also_one_for_a_list, node))
    if not isinstance(node, dict):
        return node
    own = {key: _also_one_for_a_list(value) for key, value in node.items()}
    if own.get("type") == "array" and "items" in own:
        own["anyOf"] = [{"type": own.pop("type")}, own["items"]]
    return own
