//! Deletions of one snapshot that have been begun, so that a repeat finishes them and chooses no other snapshot.
