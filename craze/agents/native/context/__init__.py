"""What a session reads from disk before it starts: instructions, commands and personas.

`system_context.py` puts them together.
"""
