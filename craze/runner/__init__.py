"""Takes assignments from a forge, and has local sessions do them."""
