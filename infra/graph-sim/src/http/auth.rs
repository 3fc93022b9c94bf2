//! Sign-in by client credentials, and the check of tokens and roles.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::json;

use super::assertion;
use super::call::Call;
use super::reply::Reply;
use crate::model::{Grant, World, later};
use crate::{Kind, Refusal, random};

const READ_USERS: &[&str] = &["User.Read.All", "User.ReadWrite.All", "Directory.Read.All"];
const READ_SITES: &[&str] = &["Sites.Read.All", "Sites.ReadWrite.All", "Sites.FullControl.All"];
const WRITE_SITES: &[&str] = &["Sites.ReadWrite.All", "Sites.FullControl.All"];
const MANAGE_SITES: &[&str] = &["Sites.Manage.All", "Sites.FullControl.All"];
const WRITE_FILES: &[&str] =
    &["Files.ReadWrite.All", "Sites.ReadWrite.All", "Sites.FullControl.All"];
const READ_FILES: &[&str] = &[
    "Files.Read.All",
    "Files.ReadWrite.All",
    "Sites.Read.All",
    "Sites.ReadWrite.All",
    "Sites.FullControl.All",
];

/// Status, OAuth error, AADSTS number and explanation.
pub struct Denial(pub u16, pub &'static str, pub u32, pub &'static str);

/// Handles a token request. Returns a token, or an AADSTS error.
pub fn sign_in(world: &mut World, tenant: &str, call: &Call) -> Reply {
    let now = world.now();
    let serial = world.next_serial();
    let unique = random::uuid(random::nth(world.seed, serial));
    match check_credentials(world, tenant, call) {
        Ok(grant) => {
            let token = new_token(world, &grant, serial, &unique);
            let lifetime = world.options.token_lifetime;
            world.tokens.insert(token.clone(), grant);
            Reply::json(
                200,
                &json!({
                    "token_type": "Bearer",
                    "expires_in": lifetime.as_secs(),
                    "access_token": token,
                }),
            )
        }
        Err(Denial(status, error, code, explanation)) => {
            let body = json!({
                "error": error,
                "error_description": format!("AADSTS{code}: {explanation}"),
                "error_codes": [code],
                "timestamp": now.strftime("%F %TZ").to_string(),
                "trace_id": unique,
                "correlation_id": unique,
            });
            Reply::json(status, &body)
        }
    }
}

fn check_credentials(world: &mut World, tenant: &str, call: &Call) -> Result<Grant, Denial> {
    let form: HashMap<_, _> = url::form_urlencoded::parse(&call.body).collect();
    let field = |name: &str| {
        let missing = Denial(400, "invalid_request", 900144, "A required form field is missing.");
        form.get(name).map(|value| &**value).ok_or(missing)
    };
    let is_named = |id: &str, name: &str| {
        tenant.eq_ignore_ascii_case(id)
            || tenant.eq_ignore_ascii_case(&format!("{name}.onmicrosoft.com"))
    };
    let index = world.tenants.iter().position(|known| is_named(&known.id, &known.name));
    let index = index.ok_or(Denial(400, "invalid_request", 900021, "There is no such tenant."))?;
    let now = world.now();
    let token_url = format!("{}{}", world.login_origin, call.head.uri.path());
    let app = &mut world.tenants[index];
    if field("grant_type")? != "client_credentials" {
        Err(Denial(400, "unsupported_grant_type", 70003, "Only client credentials are accepted."))
    } else if !field("client_id")?.eq_ignore_ascii_case(&app.client_id) {
        Err(Denial(
            400,
            "unauthorized_client",
            700016,
            "The tenant has no application with this id.",
        ))
    } else if let Ok(jwt) = field("client_assertion") {
        if form.contains_key("client_secret") || field("client_assertion_type")? != assertion::TYPE
        {
            return Err(Denial(
                400,
                "invalid_request",
                90023,
                "Send a secret or a JWT bearer assertion, not both.",
            ));
        }
        assertion::check(app, jwt, &token_url, now)
    } else if field("client_secret")? != app.client_secret {
        Err(Denial(401, "invalid_client", 7000215, "The client secret is wrong."))
    } else if app.secret_expired {
        Err(Denial(401, "invalid_client", 7000222, "The client secret has expired."))
    } else {
        Ok(())
    }?;
    let audience = match field("scope")? {
        // A scope that names no resource is taken to mean Graph.
        ".default" => Some(world.graph_origin.as_str()),
        scope => scope.strip_suffix("/.default"),
    };
    let root_site = world.sites[world.tenants[index].root_site].url();
    let audience = audience.filter(|origin| {
        [&world.graph_origin, &world.content_origin, &root_site].iter().any(|known| known == origin)
    });
    let audience = audience.ok_or(Denial(
        400,
        "invalid_scope",
        70011,
        "The scope must be an origin and /.default.",
    ))?;
    let grant = Grant {
        tenant: index,
        audience: audience.into(),
        by_certificate: form.contains_key("client_assertion"),
        expires: later(now, world.options.token_lifetime),
    };
    let is_useless = !is_trusted_by_sharepoint(world, &grant) || roles(world, &grant).is_empty();
    if audience != world.graph_origin && is_useless && !world.options.transfer.useless_tokens {
        return Err(Denial(
            400,
            "invalid_resource",
            500011,
            "The application has no access to this resource.",
        ));
    }
    Ok(grant)
}

fn is_trusted_by_sharepoint(world: &World, grant: &Grant) -> bool {
    grant.by_certificate || world.options.transfer.secret_tokens
}

fn roles<'a>(world: &'a World, grant: &Grant) -> &'a [String] {
    let app = &world.tenants[grant.tenant];
    if grant.audience == world.graph_origin { &app.roles } else { &app.sharepoint_roles }
}

fn new_token(world: &World, grant: &Grant, serial: u64, unique: &str) -> String {
    if !world.options.readable_tokens {
        return format!("sim.{serial}.{unique}");
    }
    let app = &world.tenants[grant.tenant];
    let roles = roles(world, grant);
    let mut claims = json!({ "aud": grant.audience, "tid": app.id, "appid": app.client_id });
    // Without consent there is no such claim at all.
    if !roles.is_empty() {
        claims["roles"] = json!(roles);
    }
    let header = json!({ "typ": "JWT", "alg": "RS256" });
    [header.to_string(), claims.to_string(), unique.to_owned()]
        .map(|part| URL_SAFE_NO_PAD.encode(part))
        .join(".")
}

fn grant_for<'a>(world: &'a World, call: &Call, origin: &str) -> Option<&'a Grant> {
    let grant = call.bearer().and_then(|token| world.tokens.get(token));
    grant.filter(|grant| grant.expires > world.now() && grant.audience == origin)
}

/// Checks the token of a request to a download or upload URL of `tenant` that is not
/// pre-authenticated.
pub fn authorize_on_sharepoint(
    world: &World,
    call: &Call,
    tenant: Option<usize>,
    writes: bool,
) -> Result<(), Refusal> {
    let grant =
        grant_for(world, call, &world.content_origin).filter(|grant| Some(grant.tenant) == tenant);
    let grant = grant
        .filter(|grant| is_trusted_by_sharepoint(world, grant) && !roles(world, grant).is_empty());
    let grant = grant.ok_or_else(|| {
        Refusal::status(401).message("The token is missing, or not one for this host.")
    })?;
    let accepted = if writes { WRITE_SITES } else { READ_SITES };
    if roles(world, grant).iter().any(|role| accepted.contains(&role.as_str())) {
        Ok(())
    } else {
        Err(Refusal::status(403).message("The token lacks the roles for this request."))
    }
}

/// Returns the tenant that the bearer token stands for. Refuses with 401 for a bad token, and with
/// 403 if its roles do not allow this kind of request.
pub fn authorize(world: &World, call: &Call, kind: Kind) -> Result<usize, Refusal> {
    let tenant =
        grant_for(world, call, &world.graph_origin).map(|grant| grant.tenant).ok_or_else(|| {
            Refusal::new(401, "InvalidAuthenticationToken")
                .message("The access token is missing, unknown or expired.")
        })?;
    let accepted = match kind {
        // Exchange has roles of its own, and checks them itself.
        kind if kind.is_mail() => return Ok(tenant),
        Kind::Report => &["Reports.Read.All"],
        Kind::User | Kind::Users => READ_USERS,
        Kind::Site | Kind::Sites => READ_SITES,
        Kind::CreateSession if world.options.upload.sessions_need_sites_role => WRITE_SITES,
        Kind::CreateList => MANAGE_SITES,
        Kind::CheckOut | Kind::CheckIn => WRITE_FILES,
        Kind::CreateFolder | Kind::Upload | Kind::CreateSession | Kind::Update | Kind::Delete => {
            WRITE_FILES
        }
        Kind::Invite | Kind::CreateLink | Kind::UpdatePermission | Kind::DeletePermission => {
            WRITE_FILES
        }
        _ => READ_FILES,
    };
    if has_any(world, tenant, accepted) {
        Ok(tenant)
    } else {
        Err(Refusal::status(403).message("The token lacks the roles for this request."))
    }
}

pub fn may_write(world: &World, tenant: usize) -> bool {
    has_any(world, tenant, WRITE_FILES)
}

pub fn has_full_control(world: &World, tenant: usize) -> bool {
    has_any(world, tenant, &["Sites.FullControl.All"])
}

fn has_any(world: &World, tenant: usize, roles: &[&str]) -> bool {
    world.tenants[tenant].roles.iter().any(|role| roles.contains(&role.as_str()))
}
