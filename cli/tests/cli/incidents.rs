//! Incidents as an administrator meets them.
