"""A turn: steps of one model request and its tool calls, with retries and compaction."""
