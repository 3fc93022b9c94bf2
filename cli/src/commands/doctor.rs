//! `svc doctor`.

use svc_shared::{Result, Svc};

use super::config;
use crate::args::Tenant;
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::text;

pub async fn run(tenant: Tenant) -> Result<Outcome> {
    let checkup = match config::settings(tenant) {
        Ok(settings) => {
            let _meter = Meter::spinner("Checking");
            Svc::doctor(settings).await
        }
        Err(error) => error.into(),
    };
    Ok(Outcome::new(&checkup, text::checkup(&checkup))?.exiting_with(u8::from(!checkup.healthy)))
}
