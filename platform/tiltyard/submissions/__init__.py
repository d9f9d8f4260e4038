"""What a user asks for: the model, its generation parameters and its formatter."""
