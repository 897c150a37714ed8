"""The one stream of frames, and the thin adapters that feed it."""
