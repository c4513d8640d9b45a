"""Saying where in a study each mistake is."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ValidationError

from conservai_geo.entry_points import plugin_names
from conservai_geo.study.fields import EVERY_PERIOD
from conservai_geo.validation import Place, findings


def problem_lines(
    error: ValidationError, model: type[BaseModel], content: dict[str, Any]
) -> list[str]:
    lines = (
        f"{_describe(place, content)}{_advice(place, model) or line}"
        for place, message in findings(error, model)
        for line in message.splitlines()
    )
    return list(dict.fromkeys(lines))


def _advice(place: Place, model: type[BaseModel]) -> str:
    """A plugin's name is no section of its own, so that no later one can clash with it."""
    if len(place) == 1 and place[0] in set(plugin_names()) - model.model_fields.keys():
        return f"this is a plugin. Write [analyses.{place[0]}], or see `conservai plugins`."
    return ""


def _describe(place: Place, content: dict[str, Any]) -> str:
    """Spell a path of keys as the file does: ``[features.cover] range: ``."""
    keys: list[str] = []
    value: Any = content
    for step in place:
        if isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
            if isinstance(value, dict):
                keys[-1] += f" {step + 1}"
        elif isinstance(value, dict) and step not in (EVERY_PERIOD, "[key]"):
            keys.append(str(step))
            value = value.get(step)
    if len(keys) > 1:
        return f"[{'.'.join(keys[:-1])}] {keys[-1]}: "
    if keys:
        return f"[{keys[0]}]: " if isinstance(value, dict | None) else f"{keys[0]}: "
    return ""
