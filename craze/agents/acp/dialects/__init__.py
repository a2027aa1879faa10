"""What some agents say beyond standard ACP. Each module is loaded only for its own agent."""
