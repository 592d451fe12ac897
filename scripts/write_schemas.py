"""Writes docs/schemas from the typed records. Run it after changing one in softwave.record."""

from pathlib import Path

from softwave.record.schemas import schema_texts

if __name__ == "__main__":
    for name, text in schema_texts().items():
        (Path(__file__).parents[1] / "docs" / "schemas" / name).write_text(text)
