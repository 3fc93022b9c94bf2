//! Why a drive or a mailbox could not be read or changed.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} does not exist")]
    NotFound(String),
    #[error("the name {0:?} is taken")]
    NameTaken(String),
    #[error("OneDrive refuses the name {0:?}")]
    InvalidName(String),
    #[error("the path of {0:?} is longer than OneDrive allows")]
    PathTooLong(String),
    #[error("{0:?} is not a folder")]
    NotAFolder(String),
    #[error("{0:?} is not a file")]
    NotAFile(String),
    #[error("a folder cannot be moved into itself")]
    MoveIntoItself,
    #[error("the root cannot be moved or deleted")]
    RootIsFixed,
    #[error("the drive is full")]
    DriveFull,
    #[error("Exchange refuses the event: {0}")]
    InvalidEvent(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
