//! Stands in for CloudFormation and for Lambda's triggers on one machine, so that the local stack follows
//! `template.yaml` and cannot drift from it.

pub mod provision;
pub mod runtime;
pub mod template;
pub mod triggers;
