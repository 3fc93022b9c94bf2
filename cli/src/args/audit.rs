//! Choosing records of the audit trail.

use clap::Args;
use clap::builder::PossibleValuesParser;
use svc_shared::{AuditOptions, AuditRecord};

use super::{Moment, Tenant};

#[derive(Args)]
pub struct Audit {
    /// Only what was begun from this time on
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    pub since: Option<Moment>,
    /// Only this kind of operation
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(AuditRecord::OPERATIONS))]
    pub operation: Option<String>,
    /// The most records to list
    #[arg(long, value_name = "N", default_value_t = AuditOptions::default().limit)]
    pub limit: usize,
    #[command(flatten)]
    pub tenant: Tenant,
}
