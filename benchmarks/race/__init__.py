"""The default against its peers, in processor time to a score."""
