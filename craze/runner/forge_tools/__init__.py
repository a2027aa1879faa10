"""What `craze task`, `craze doc`, `craze memory` and `craze integration` do.

`client` sends one of the `requests` to the `handler`: directly for a person, and through the
assignment's `proxy` for an agent, which has neither the forge's token nor an integration's.
"""
