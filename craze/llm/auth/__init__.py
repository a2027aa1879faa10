"""Stored keys, and the ChatGPT sign-in."""
