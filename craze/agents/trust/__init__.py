"""A repository's own agent configuration, which runs only once its folder is trusted."""
