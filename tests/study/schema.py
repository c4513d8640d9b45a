"""Writes the published JSON Schema, from the models and the manual's tables of keys.

python -m tests.study.schema
"""

import json
import re

from pydantic.json_schema import GenerateJsonSchema

import conservai_geo as cg
from conservai_geo.study.schema import SCHEMA
from tests.support import ROOT


class ForToml(GenerateJsonSchema):
    """Draft 7, which every TOML editor reads. TOML has no null."""

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def tuple_schema(self, schema):
        own = super().tuple_schema(schema)
        if "prefixItems" in own:
            own["items"] = own.pop("prefixItems")[0]
        return own

    def field_title_should_be_set(self, schema):
        return False


def plain(text):
    return " ".join(re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", text).replace("**", "").split())


def meanings():
    """Return the manual's words on each section and key, by (section, key)."""
    found = {}
    for part in (ROOT / "docs/study-file.md").read_text("utf-8").split("\n## "):
        sections = [
            x.removesuffix(".NAME") for x in re.findall(r"\[+([\w.]+)\]", part.split("\n")[0])
        ]
        if lead := re.search(r"\n\n([A-Z\[].*?)(\n\n|\n$)", part, re.S):
            found |= {("", name): plain(lead[1]) for name in sections}
        for keys, meaning in re.findall(r"^\| (`.*?) \|.*\| (.*) \|$", part, re.M):
            section = sections[0] if sections else ""
            for own, key in re.findall(r"`(?:\[(\w+)\] )?(\w+)`", keys):
                found.setdefault((section := own or section, key), plain(meaning))
    return found


def published():
    schema = cg.Study.model_json_schema(schema_generator=ForToml)
    models, words = schema["$defs"], meanings()

    def describe(node, section):
        """Describe the keys of a section, wherever among the node's forms its table is."""
        node = models[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        for key, own in node.get("properties", {}).items():
            name = f"{section}.{key}".lstrip(".")
            if text := words.get((section, key)):
                own["description"] = text
            if own.get("default") in (None, "", []) or isinstance(own["default"], dict):
                own.pop("default", None)
            describe(own, name)
        for inner in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
            if isinstance(inner, dict):
                describe(inner, section)

    for model in (schema, *models.values()):
        for form in (model, *model.get("anyOf", ())):
            form.pop("description", None)  # the docstrings are for those who read the code
    describe(schema, "")
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | schema | {"title": "Study"}


if __name__ == "__main__":
    SCHEMA.write_text(json.dumps(published(), indent=1, ensure_ascii=False) + "\n", "utf-8")
