"""Replicates one gallery to many doors. PostgreSQL orders the changes, and each has a replica."""
