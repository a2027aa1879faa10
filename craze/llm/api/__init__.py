"""The three model APIs, behind one set of types that belongs to no provider.

`messages` has those types, and `exchange` makes one request. Each API has a file that encodes its
requests and reads its events, as `interface` lays down.
"""
