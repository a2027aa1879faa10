"""`craze acp`: craze as an ACP agent, so that an editor is one more client of its sessions.

`server.py` reads the editor's requests, and `session.py` is the actor of one open session. The
rest translate: `prompts.py` and `asks.py` in both directions, and `updates.py` toward the editor.
"""
