//! What svc asks before it changes anything, and what its results name.
