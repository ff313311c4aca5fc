"""What is saved of a run, and how its folder is written, read and migrated."""
