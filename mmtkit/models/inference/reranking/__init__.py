"""The picture chooses among translations, and among a dictionary's senses."""
