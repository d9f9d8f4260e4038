"""The engines that sample candidates from a model."""
