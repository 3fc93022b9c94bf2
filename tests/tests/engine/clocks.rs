//! A wrong clock dates, locks, expires and deletes nothing wrongly.
