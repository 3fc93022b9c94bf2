use crate::fixture::{Fixture, text};

#[tokio::test]
async fn each_wrong_credential_has_its_own_code() {
    let f = Fixture::start().await;
    let id = f.tenant.id();
    for (tenant, change, status, code) in [
        ("nowhere", ("extra", ""), 400, 900021),
        (&id, ("client_id", "wrong"), 400, 700016),
        (&id, ("client_secret", "wrong"), 401, 7000215),
        (&id, ("client_assertion", "jwt"), 401, 700027),
        (&id, ("scope", "Files.Read"), 400, 70011),
    ] {
        let answer = f.sign_in(tenant, &[change]).await;
        assert_eq!((answer.status, &answer.json["error_codes"][0]), (status, &code.into()));
        assert!(text(&answer.json["error_description"]).starts_with(&format!("AADSTS{code}:")));
    }
    f.tenant.set_secret_expired(true);
    assert_eq!(f.sign_in(&id, &[]).await.json["error_codes"][0], 7000222);
}

#[tokio::test]
async fn tokens_expire_by_the_clock_or_on_demand() {
    let mut f = Fixture::start().await;
    f.advance(3598);
    assert_eq!(f.get("root").await.status, 200);
    f.advance(1);
    assert_eq!(f.get("root").await.refusal(), (401, "InvalidAuthenticationToken"));
    f.renew_token().await;
    assert_eq!(f.get("root").await.status, 200);
    f.sim.expire_tokens();
    assert_eq!(f.get("root").await.status, 401);
}

#[tokio::test]
async fn a_missing_role_shows_at_graph_and_not_at_sign_in() {
    let mut f = Fixture::start().await;
    f.tenant.set_roles(&["Files.Read.All"]);
    f.renew_token().await;
    assert_eq!(f.get("root").await.status, 200);
    assert_eq!(f.put("root:/a:/content", "a").await.refusal(), (403, "accessDenied"));
    assert_eq!(f.get("/sites/root").await.status, 403);
    assert_eq!(f.get("/users").await.status, 403);
}

#[tokio::test]
async fn a_token_sees_only_its_own_tenant() {
    let f = Fixture::start().await;
    let stranger = f.sim.add_tenant("other").add_user("eve@other.example");
    assert_eq!(f.get("/users/eve@other.example").await.status, 404);
    assert_eq!(f.get(&format!("/drives/{}/root", stranger.drive().id())).await.status, 404);
}
