"""The one fold from events to a transcript, shared by the host and every client."""
