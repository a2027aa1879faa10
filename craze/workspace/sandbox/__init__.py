"""Confining an agent: one policy, enforced by bubblewrap or Seatbelt and by a network proxy."""
