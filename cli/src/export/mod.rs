//! The report as a file for another program: a spreadsheet or a browser.

mod page;
mod sheet;

pub use self::page::html;
pub use self::sheet::csv;
