"""Confining an agent: one policy, enforced by bubblewrap or by Seatbelt."""
