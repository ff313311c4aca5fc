"""Finding, downloading and reading tables."""
