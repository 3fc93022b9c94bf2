//! Each kind of stored object is damaged in turn, and every command is run.
