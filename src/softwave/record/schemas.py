"""The JSON Schemas of the files that softwave writes, made from their records."""

import json

import msgspec

from softwave.record.findings import FindingsFile
from softwave.record.run import RunRecord

_RECORDS = {"run.schema.json": RunRecord, "findings.schema.json": FindingsFile}
_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def schema_texts() -> dict[str, str]:
    """Returns the text of each schema, by its file's name."""
    return {
        name: json.dumps({"$schema": _DIALECT, **msgspec.json.schema(record)}, indent=2) + "\n"
        for name, record in _RECORDS.items()
    }
