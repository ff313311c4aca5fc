"""The values, errors and small helpers that every part shares. Only the standard library is imported here."""
