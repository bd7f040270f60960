"""The compute thread, which turns a workspace into model outputs, and the background jobs."""
