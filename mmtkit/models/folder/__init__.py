"""The saved model: all that it needs, so that its folder can be moved alone."""
