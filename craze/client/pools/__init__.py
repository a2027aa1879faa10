"""Pools: clusters whose own engine, Nomad or Kubernetes, places one job for each session."""
