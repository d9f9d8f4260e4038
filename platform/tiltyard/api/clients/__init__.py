"""The service's two clients: one for this machine's store, and one for a service at TILTYARD_URL."""
