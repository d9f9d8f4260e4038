"""The Ray Serve applications: one for each model, and the gateway in front of them."""
