"""The web application on Ray Serve. Serve config files name `deployment.py` by its import path."""
