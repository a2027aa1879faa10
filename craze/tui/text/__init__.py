"""Styled text: spans, wrapping, Markdown, code and diffs. All pure, and blind to the theme."""
