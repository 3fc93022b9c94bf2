//! Restores and rollbacks that are interrupted, repeated or run side by side.
