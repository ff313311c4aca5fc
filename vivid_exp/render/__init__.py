"""The terminal, tables, plots and the HTML page. Nothing is computed here."""
