"""report.html, whose parts the pages show too."""
