//! What comes of following a delta link.

use serde::{Deserialize, Serialize};

use crate::graph::{DeltaPage, Graph, GraphResult};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Page(DeltaPage),
    DeadLink,
    Failed { reason: String, is_denied: bool },
}

impl Answer {
    /// Trouble that only concerns the drive is an answer.
    pub async fn ask(graph: &Graph, drive: &str, link: Option<&str>) -> GraphResult<Self> {
        match graph.delta(drive, link).await {
            Err(error) if error.is_local() => {
                Ok(Self::Failed { reason: error.to_string(), is_denied: error.status() == Some(403) })
            }
            page => Ok(page?.map_or(Self::DeadLink, Self::Page)),
        }
    }
}
