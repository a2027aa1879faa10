"""craze's own coding agent: a turn loop, tools and clients for model APIs."""
