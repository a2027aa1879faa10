"""Styled text: spans, wrapping, Markdown, code and diffs. It does no I/O, and knows no theme."""
