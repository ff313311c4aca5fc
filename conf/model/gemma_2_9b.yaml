# KOFFVQA's judge. Gated: accept its terms on the Hub, then run `hf auth login`.
name: google/gemma-2-9b-it
