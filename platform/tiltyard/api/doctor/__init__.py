"""`tiltyard doctor`: what this machine and configuration can do, and what is missing."""
