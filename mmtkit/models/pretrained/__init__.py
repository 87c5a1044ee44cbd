"""Models from Hugging Face. Only using one imports transformers."""
