"""What tests share: real clusters, a scripted model server, and ways to wait."""
