"""From a source checkpoint to the artifact that is served."""
