//! What is erased stays erased, and a repeated deletion removes nothing more.
