"""Rating sheets for people, and a judge's agreement with them."""
