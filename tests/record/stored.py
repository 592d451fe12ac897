"""Where the stored files and their schemas are."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

RELEASED = Path(__file__).absolute().with_name("released") / "f9c2ec8"
SCHEMAS = Path(__file__).absolute().parents[2] / "docs" / "schemas"


def load(path):
    return json.loads(path.read_text())


def validator(name):
    return Draft202012Validator(load(SCHEMAS / f"{name}.schema.json"))
