"""One run: check, answer, score, summarise and write."""
