//! The commands that are about a whole tenant.

use svc_graph_sim::sample::SITE_URL;

use crate::harness::{Bench, Run, length};

#[test]
fn users_and_sites_are_listed_without_a_passphrase_or_a_store() {
    let bench = Bench::new();
    let bare = |arguments| bench.bare(arguments).envs(bench.sample.tenant.settings()).exits(0);
    bare("list-users").says("ada@example.com  Ada Okafor").says("2 users.");
    bare("site list").says(&format!("{SITE_URL}/research")).says("4 sites.");
    assert_eq!(bench.json("list-users --exclude ADA@*", 0)[0]["id"], bench.sample.bob.id());
    assert_eq!(length(&bench.json("site list --include /sites/engineering", 0)), 2);

    bench.sample.site.set_blocked(true);
    bench.svc("site list").exits(2).says("Its subsites could not be listed");
}
