"""Model APIs, their keys and sign-ins, and the catalog of models."""
