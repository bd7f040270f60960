"""Code that the commands share: flags, checks, batch processing and printing."""
