"""Real third-party agents behind a scripted model, with no account and no network."""
