"""One inbox for what every session asks of a person."""
