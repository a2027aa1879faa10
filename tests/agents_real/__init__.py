"""Tests against the lab's real agents. `make test-agents` runs them."""
