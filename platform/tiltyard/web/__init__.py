"""The service's HTTP API and pages."""
