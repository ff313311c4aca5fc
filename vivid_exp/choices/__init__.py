"""Reading which options a reply chooses."""
