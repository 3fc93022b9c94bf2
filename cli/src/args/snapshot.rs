//! Naming a snapshot by its id or by a time.

use clap::Args;

use super::Moment;

/// The `--snapshot` and `--at` flags. One is required, unless a command says otherwise with
/// `mut_group("Which", …)`.
#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// A snapshot's id, or `latest`
    #[arg(short, long, value_name = "ID")]
    snapshot: Option<String>,
    /// The last snapshot by this time, such as 10d, tuesday, 2026-12-22, "2026-12-22 14:30" or
    /// 2026-12-22T14:30+01:00
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    at: Option<Moment>,
}

/// A snapshot as a positional argument, where no flag says whether it is an id or a time.
#[derive(Clone)]
pub enum IdOrTime {
    Id(String),
    Time(Box<Moment>),
}

impl IdOrTime {
    /// Reads the name of a day, or text that starts with a digit, as a time, and any other text as
    /// an id.
    pub fn parse(text: &str) -> Result<Self, String> {
        match Moment::parse(text) {
            Ok(moment) => Ok(Self::Time(moment.into())),
            Err(error) if text.trim().starts_with(|c: char| c.is_ascii_digit()) => Err(error),
            Err(_) => Ok(Self::Id(text.to_owned())),
        }
    }

    /// Returns the snapshot as the SDK names it.
    pub fn reference(self) -> String {
        match self {
            Self::Id(id) => id,
            Self::Time(moment) => moment.end().to_string(),
        }
    }
}

impl Which {
    /// Returns the snapshot as the SDK names it, if one was given.
    pub fn given(self) -> Option<String> {
        self.at.map(|moment| moment.end().to_string()).or(self.snapshot)
    }

    /// Like [`Self::given`], with `latest` as the default.
    pub fn or_latest(self) -> String {
        self.given().unwrap_or_else(|| "latest".to_owned())
    }
}
