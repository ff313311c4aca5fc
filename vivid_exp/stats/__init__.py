"""Arrays go in, and estimates come out."""
