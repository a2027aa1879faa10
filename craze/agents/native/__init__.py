"""craze's own coding agent, which runs inside the host and calls models through `craze.llm`.

Start with `agent.py`. A prompt goes from `turn_actor.py` through `running_turn.py` to
`loop/turn.py`. The folders build on each other in this order: `transcript`, `tools`, `context` and
`mcp`, `loop`, `work`.
"""
