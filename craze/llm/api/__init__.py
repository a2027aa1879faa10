"""The three model APIs, behind one provider-neutral conversation."""
