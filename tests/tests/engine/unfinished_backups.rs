//! What a backup has downloaded is kept, however it ends.
