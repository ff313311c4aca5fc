"""What the two local engines share."""
