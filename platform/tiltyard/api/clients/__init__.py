"""The operations on submissions, done on this machine's store or by a service somewhere else."""
