"""The session list: where its rows come from, and what its keys do."""
