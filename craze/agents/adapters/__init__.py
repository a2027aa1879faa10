"""The `Agent` for programs that answer one prompt and exit, and what each of them prints."""
