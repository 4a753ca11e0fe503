"""The worker: runs an app's sessions."""
