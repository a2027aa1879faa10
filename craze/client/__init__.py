"""Finding, starting, dialling and following sessions."""
