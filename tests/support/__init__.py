"""What the tests share: tiny models, stand-in servers and the command line."""
