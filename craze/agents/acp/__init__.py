"""The `Agent` for any program that speaks the Agent Client Protocol on its stdio."""
