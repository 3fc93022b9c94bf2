//! An attack is noticed, shown and held.
