//! The report on mailbox usage, which is the only way to learn who has an In-Place Archive.

use super::bad;
use crate::http::call::Call;
use crate::http::reply::{Outcome, Reply};
use crate::model::World;
use crate::{Refusal, random};

/// Where the redirect leads, on the origin of download URLs.
pub const DOWNLOAD_PATH: &str = "/data/download/mailboxes";
const COLUMNS: &str = "Report Refresh Date,User Principal Name,Display Name,Is Deleted,\
    Deleted Date,Created Date,Last Activity Date,Item Count,Storage Used (Byte),\
    Issue Warning Quota (Byte),Prohibit Send Quota (Byte),Prohibit Send/Receive Quota (Byte),\
    Deleted Item Count,Deleted Item Size (Byte),Deleted Item Quota (Byte),Has Archive,\
    Recipient Type,Report Period";

/// Redirects to the report. `arguments` is what follows the function's name.
pub fn redirect(world: &World, tenant: usize, arguments: &str) -> Outcome {
    let days = arguments.strip_prefix("(period='D").and_then(|rest| rest.strip_suffix("')"));
    let days = days.filter(|days| ["7", "30", "90", "180"].contains(days));
    let days = days.ok_or_else(|| bad("BadRequest", "The period is D7, D30, D90 or D180."))?;
    let (origin, token) = (&world.content_origin, token(world, tenant));
    let url = format!("{origin}{DOWNLOAD_PATH}?days={days}&token={token}");
    Ok(Reply::empty(302).header("location", url))
}

fn token(world: &World, tenant: usize) -> String {
    random::uuid(random::nth(!world.seed, tenant as u64))
}

/// Sends the report as CSV, after a byte order mark.
pub fn download(world: &World, call: &Call) -> Outcome {
    let tenant = (0..world.tenants.len())
        .find(|&tenant| call.query("token") == Some(token(world, tenant)))
        .filter(|_| call.header("authorization").is_none())
        .ok_or_else(|| {
            Refusal::status(401).message("The URL takes its own token, and no other.")
        })?;
    let (today, days) = (world.now().strftime("%F"), call.query("days").unwrap_or_default());
    let mut csv = format!("\u{feff}{COLUMNS}\r\n");
    for (index, user) in world.users.iter().enumerate() {
        let mailbox = world.mailboxes.get(&index).filter(|_| user.tenant == tenant);
        let Some(mailbox) = mailbox.filter(|_| !user.removed) else { continue };
        let names = if world.options.mail.concealed_names {
            let hash = random::uuid(index as u64).replace('-', "").to_uppercase();
            format!("{hash},{hash}")
        } else {
            format!("{},{}", cell(&user.principal_name), cell(&user.display_name))
        };
        let items = mailbox.items.iter().filter(|item| !item.is_gone);
        let (count, bytes) = (items.clone().count(), items.map(|item| item.store_size()));
        let (bytes, quota) = (bytes.sum::<u64>(), 50u64 << 30);
        let archive = if mailbox.has_archive { "True" } else { "False" };
        csv += &format!(
            "{today},{names},False,,{today},{today},{count},{bytes},{quota},{quota},{quota},0,0,\
             {quota},{archive},User,{days}\r\n"
        );
    }
    Ok(Reply::new(200, "application/octet-stream", csv))
}

fn cell(text: &str) -> String {
    if text.contains([',', '"', '\n']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text.into()
    }
}
