"""Ray itself: starting or joining it, and the jobs, applications and processes on it."""
