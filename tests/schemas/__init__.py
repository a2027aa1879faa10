"""The published JSON Schemas: `python -m tests.schemas` writes them from the protocol's types."""
