"""One search for every decoder, and the model that users call."""
