"""What the hub does for a session of a pool, and what answers it inside the job."""
