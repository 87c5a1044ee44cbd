"""`fit` runs a training: a task says what to learn, and one trainer learns it."""
