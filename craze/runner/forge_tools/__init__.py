"""What `craze task`, `craze doc` and `craze memory` do on a forge.

`client` sends one of the `requests` to the `handler`: directly for a person, and through the
assignment's `proxy` for an agent, which never has the forge's token.
"""
