//! svc's lifecycle rules, and how they join those that the bucket's owner has set.

use aws_sdk_s3::types::{
    AbortIncompleteMultipartUpload, ExpirationStatus, LifecycleExpiration, LifecycleRule,
    LifecycleRuleFilter, NoncurrentVersionExpiration,
};

use crate::format::layout::{FAILURES, META, REPORTS, RUNS, STAGING};
use crate::model::Workload;

/// Returns the sets of rules to offer a server, in turn: every rule; then none for incomplete
/// uploads, which MinIO refuses and clears away by itself; then none for versions either, for a
/// server that has no versions.
pub(super) fn choices() -> [Vec<Rule>; 3] {
    let those = |is_kept: fn(LifecycleAction) -> bool| {
        all_rules().into_iter().filter(|rule| is_kept(rule.action)).collect()
    };
    [
        all_rules(),
        those(|action| !matches!(action, LifecycleAction::AbortUploads { .. })),
        those(|action| matches!(action, LifecycleAction::Expire { .. })),
    ]
}

/// No rule is for the whole bucket, which may hold other things. Buckets know the rules by id.
fn all_rules() -> Vec<Rule> {
    use LifecycleAction::{AbortUploads, Expire, ExpireNoncurrent, RemoveLoneMarkers};
    let everywhere = [
        ("noncurrent", None, ExpireNoncurrent { days: 30 }),
        ("markers", None, RemoveLoneMarkers),
        ("runs", Some(RUNS), Expire { days: 30 }),
        ("reports", Some(REPORTS), Expire { days: 30 }),
    ];
    let in_workloads = [
        ("staging", Some(STAGING), Expire { days: 7 }),
        ("failures", Some(FAILURES), Expire { days: 30 }),
        ("uploads", None, AbortUploads { days: 7 }),
    ];
    let mut rules = Vec::new();
    let mut add = |label: &str, top: &str, (name, purpose, action): (&str, Option<&str>, _)| {
        let prefix = match purpose {
            Some(purpose) => format!("{top}/{purpose}/"),
            None => format!("{top}/"),
        };
        rules.push(Rule { id: format!("svc-{label}-{name}"), prefix, action });
    };
    for workload in Workload::ALL.map(Workload::name) {
        for rule in everywhere.into_iter().chain(in_workloads) {
            add(workload, workload, rule);
        }
    }
    for rule in everywhere {
        add("tenant", META, rule);
    }
    rules
}

/// One of svc's lifecycle rules.
pub(super) struct Rule {
    id: String,
    prefix: String,
    action: LifecycleAction,
}

#[derive(Clone, Copy)]
enum LifecycleAction {
    Expire { days: i32 },
    ExpireNoncurrent { days: i32 },
    RemoveLoneMarkers,
    AbortUploads { days: i32 },
}

/// Returns the configuration with our rules in place of any that have their ids, or `None` if it
/// already has them all.
pub(super) fn merge(current: &[LifecycleRule], ours: &[Rule]) -> Option<Vec<LifecycleRule>> {
    let ours: Vec<_> = ours.iter().filter_map(Rule::to_sdk).collect();
    if ours.iter().all(|rule| current.iter().any(|existing| effect(existing) == effect(rule))) {
        return None;
    }
    let theirs = current
        .iter()
        .filter(|existing| ours.iter().all(|rule| rule.id != existing.id))
        .map(with_filter);
    Some(theirs.chain(ours.iter().cloned()).collect())
}

/// S3 refuses a configuration in which some rules have a filter, and others the older, bare prefix.
#[expect(deprecated)]
fn with_filter(rule: &LifecycleRule) -> LifecycleRule {
    let mut rule = rule.clone();
    if let Some(prefix) = rule.prefix.take() {
        rule.filter.get_or_insert_with(|| LifecycleRuleFilter::builder().prefix(prefix).build());
    }
    rule
}

impl Rule {
    fn to_sdk(&self) -> Option<LifecycleRule> {
        let filter = LifecycleRuleFilter::builder().prefix(&self.prefix).build();
        let rule =
            LifecycleRule::builder().id(&self.id).filter(filter).status(ExpirationStatus::Enabled);
        let rule = match self.action {
            LifecycleAction::Expire { days } => {
                rule.expiration(LifecycleExpiration::builder().days(days).build())
            }
            LifecycleAction::ExpireNoncurrent { days } => rule.noncurrent_version_expiration(
                NoncurrentVersionExpiration::builder().noncurrent_days(days).build(),
            ),
            LifecycleAction::RemoveLoneMarkers => rule.expiration(
                LifecycleExpiration::builder().expired_object_delete_marker(true).build(),
            ),
            LifecycleAction::AbortUploads { days } => rule.abort_incomplete_multipart_upload(
                AbortIncompleteMultipartUpload::builder().days_after_initiation(days).build(),
            ),
        };
        rule.build().ok()
    }
}

/// What a rule does. Servers hand rules back with empty and false fields added or dropped.
fn effect(rule: &LifecycleRule) -> impl PartialEq {
    (
        rule.id(),
        rule.status(),
        rule.filter().and_then(|filter| filter.prefix()).unwrap_or_default(),
        rule.expiration().and_then(|expiry| expiry.days).unwrap_or_default(),
        rule.expiration()
            .and_then(|expiry| expiry.expired_object_delete_marker)
            .unwrap_or_default(),
        rule.noncurrent_version_expiration().and_then(|expiry| expiry.noncurrent_days),
        rule.abort_incomplete_multipart_upload().and_then(|abort| abort.days_after_initiation),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_that_are_in_place_are_not_written_again() {
        let mut current = merge(&[], &all_rules()).unwrap();
        current.reverse();
        current.iter_mut().find(|rule| rule.expiration.is_none()).unwrap().expiration =
            Some(LifecycleExpiration::builder().expired_object_delete_marker(false).build());
        assert_eq!(merge(&current, &all_rules()), None);
    }

    fn logs_rule() -> LifecycleRule {
        let action = LifecycleAction::Expire { days: 1 };
        Rule { id: "logs".into(), prefix: "logs/".into(), action }.to_sdk().unwrap()
    }

    #[test]
    fn the_rules_keep_their_ids_and_reach_nothing_that_is_not_ours() {
        let [all, without_uploads, without_versions] = choices().map(|rules| {
            let mut rules =
                Vec::from_iter(rules.iter().map(|it| format!("{} {}", it.id, it.prefix)));
            rules.sort();
            rules
        });
        let mut expected = vec![
            "svc-drive-failures drive/failures/",
            "svc-drive-markers drive/",
            "svc-drive-noncurrent drive/",
            "svc-drive-reports drive/reports/",
            "svc-drive-runs drive/runs/",
            "svc-drive-staging drive/staging/",
            "svc-drive-uploads drive/",
            "svc-mail-failures mail/failures/",
            "svc-mail-markers mail/",
            "svc-mail-noncurrent mail/",
            "svc-mail-reports mail/reports/",
            "svc-mail-runs mail/runs/",
            "svc-mail-staging mail/staging/",
            "svc-mail-uploads mail/",
            "svc-site-failures site/failures/",
            "svc-site-markers site/",
            "svc-site-noncurrent site/",
            "svc-site-reports site/reports/",
            "svc-site-runs site/runs/",
            "svc-site-staging site/staging/",
            "svc-site-uploads site/",
            "svc-tenant-markers _meta/",
            "svc-tenant-noncurrent _meta/",
            "svc-tenant-reports _meta/reports/",
            "svc-tenant-runs _meta/runs/",
        ];
        assert_eq!(all, expected);
        expected.retain(|rule| !rule.contains("uploads"));
        assert_eq!(without_uploads, expected);
        expected.retain(|rule| !rule.contains("noncurrent") && !rule.contains("markers"));
        assert_eq!(without_versions, expected);
    }

    #[test]
    #[expect(deprecated)]
    fn a_rule_in_the_older_form_keeps_its_prefix_as_a_filter() {
        let theirs = logs_rule();
        let mut older = theirs.clone();
        older.prefix = Some("logs/".into());
        older.filter = None;
        assert_eq!(merge(&[older], &all_rules()).unwrap()[0], theirs);
    }

    #[test]
    fn an_altered_rule_is_put_right_and_the_owners_rules_stay() {
        let theirs = logs_rule();
        let wanted = merge(std::slice::from_ref(&theirs), &all_rules()).unwrap();
        assert_eq!(wanted[0], theirs);

        let mut altered = wanted.clone();
        altered[1].status = ExpirationStatus::Disabled;
        assert_eq!(merge(&altered, &all_rules()), Some(wanted));
    }
}
