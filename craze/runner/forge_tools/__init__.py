"""Tasks, documents and notes on the forge, for people and, through a proxy, for agents."""
