"""The `Agent` for any program that speaks the Agent Client Protocol on its stdio.

Start with `agent.py`. One task reads the agent's output, and handles each message without waiting:
a handler changes the state in `AcpRun`, adds reports for the session, and buffers any reply. The
reports of one read then go up as one batch, so the session sees everything in wire order. Whatever
has to wait, such as a person's answer, does so in a task of its own.
"""
