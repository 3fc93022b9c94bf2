//! The workloads of Microsoft 365, each as a [`Source`], and as something to restore to.
//!
//! A new workload gets a folder here and an arm in [`source_for`]. It may import `graph`, `source`,
//! `format`, `model` and the base modules.

mod drive;
mod mail;

use self::drive::GraphDrives;
use self::mail::{GraphMail, GraphMailTarget};
use crate::graph::Graph;
use crate::model::Workload;
use crate::source::{MailTarget, Source, Target};

/// Returns the source of a workload. Its calls share the deadline, attempts and cost of `graph`.
pub fn source_for(workload: Workload, graph: &Graph) -> Box<dyn Source> {
    match workload {
        Workload::Drive | Workload::Site => drive_target(graph),
        Workload::Mail => Box::new(GraphMail::new(graph.clone())),
    }
}

/// As [`source_for`], with write access to OneDrives and libraries.
pub fn drive_target(graph: &Graph) -> Box<dyn Target> {
    Box::new(GraphDrives::new(graph.clone()))
}

/// Returns write access to one user's mailbox.
pub fn mail_target(graph: &Graph, user_id: &str) -> Box<dyn MailTarget> {
    Box::new(GraphMailTarget(graph.mailbox(user_id)))
}
