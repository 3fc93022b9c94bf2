//! The ledger's copy of the record of who has been erased, which outlasts a lost bucket.
