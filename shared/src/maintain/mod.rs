//! Housekeeping that no job asks for.

mod sweep;

pub use sweep::sweep;
