"""What craze keeps on disk."""
