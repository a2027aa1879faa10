"""Deferred work: which stored records are due, and how each is carried out."""
