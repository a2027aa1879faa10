"""One conversation with an agent: its turns, queue, asks, sub-agents and event log.

Start with `actor.py`, which has the loop and follows a prompt through the other files.
`messages.py` lists what the session receives, `agent_calls.py` what it asks of its agent, and
`turns.py` the states of a turn.
"""
