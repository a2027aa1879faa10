"""Work that can outlast a step: shell commands and sub-agents, each a supervised actor."""
