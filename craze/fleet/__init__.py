"""What reads or changes this machine's sessions as a whole, whether they run or not.

Start at `sessions.py`, whose `Fleet` finds every session. Search, events, the ask inbox and the
doctor have a folder each.
"""
