//! A command works on the store, tenant and scope that were meant.
