"""The host: the process that runs one session, and serves it to clients over a socket.

Start with `launch.py`, which brings a host up, then `actor.py` and `stop.py`. A client's request
goes from `connection.py` to `requests.py`, and a command goes on through `command_dispatcher.py`
to the session.
"""
