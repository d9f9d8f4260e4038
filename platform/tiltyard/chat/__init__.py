"""From a conversation to the model's input, and from its candidates to one reply."""
