//! What `template.yaml` must say for the stack to work on AWS. An emulator would notice none of it.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use svc_shared::Workload;
use svc_shared::internals::jobs::Authority;
use svc_shared::internals::queue::Function;
use svc_stack_tool::calls::Call;
use svc_stack_tool::template::{Deployment, Template};

const FUNCTIONS: &str = "commit maintain plan restore transfer";
const BUCKET: &str = "arn:aws:s3:::svc-4d295c9c-1bbb-4ee7-abfe-8ef4c29cae47";
const FOURTEEN_DAYS: u64 = 14 * 24 * 3600;

fn template_path() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../template.yaml")
}

fn template_with(parameters: &[(&str, &str)]) -> Template {
    let mut deployment = Deployment::new("prod", "123456789012");
    deployment
        .parameters
        .extend(parameters.iter().map(|&(name, value)| (name.into(), value.into())));
    Template::load(&template_path(), &deployment).unwrap()
}

fn template() -> Template {
    template_with(&[])
}

fn queue_arn(name: &str) -> String {
    format!("arn:aws:sqs:us-east-1:123456789012:prod-{name}")
}

fn queue<'a>(template: &'a Template, name: &str) -> &'a Value {
    template
        .all("AWS::SQS::Queue")
        .find(|queue| queue["QueueName"] == format!("prod-{name}"))
        .unwrap()
}

/// The functions that may do something, in the order of their names.
fn who_may(template: &Template, action: &str, resource: &str) -> String {
    let functions = template.functions().unwrap().into_iter();
    let allowed = functions.filter(|function| template.allows(&function.role, action, resource));
    allowed.map(|function| function.name).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_functions_are_those_that_the_engine_sends_to() {
    let mut expected = Function::ALL.map(|function| function.name());
    expected.sort();
    let functions = template().functions().unwrap();
    assert_eq!(functions.iter().map(|function| &function.name).collect::<Vec<_>>(), expected);
    for function in functions {
        assert_eq!(function.queue_arn, queue_arn(&function.name));
    }
}

#[test]
fn functions_can_loop_and_deploy_to_a_new_account() {
    let template = template();
    for function in template.all("AWS::Serverless::Function") {
        assert_eq!(function["Runtime"], "provided.al2023");
        assert_eq!(function["Handler"], "bootstrap");
        assert_eq!(function["Architectures"], json!(["x86_64"]));
        assert_eq!(function["RecursiveLoop"], "Allow");
        assert!(function["MemorySize"].as_u64().unwrap() <= 3008);
        assert_eq!(
            (&function["ReservedConcurrentExecutions"], &function["VpcConfig"]),
            (&Value::Null, &Value::Null)
        );
        assert_eq!(
            function["Events"]["Queue"]["Properties"]["MaximumBatchingWindowInSeconds"],
            Value::Null
        );
    }
    assert_eq!(template.properties("TransferFunction")["MemorySize"], 1024);
    assert_eq!(template.document["Parameters"]["TransferMemory"]["MaxValue"], 10240);
}

#[test]
fn a_failed_message_returns_and_ends_in_a_dead_letter_queue() {
    let template = template();
    for function in template.functions().unwrap() {
        assert!(
            function.reports_item_failures && function.batch_size == 1 && function.concurrency >= 2
        );
        assert_eq!(function.timeout, Duration::from_secs(300));

        let (source, dead_name) =
            (queue(&template, &function.name), format!("{}-dead", function.name));
        assert!(source["VisibilityTimeout"].as_u64().unwrap() >= 6 * function.timeout.as_secs());
        assert!(source["MessageRetentionPeriod"].as_u64().unwrap() < FOURTEEN_DAYS);
        assert_eq!(source["FifoQueue"], Value::Null, "FIFO queues cannot delay single messages");
        assert!(source["RedrivePolicy"]["maxReceiveCount"].as_u64().unwrap() >= 5);
        assert_eq!(source["RedrivePolicy"]["deadLetterTargetArn"], queue_arn(&dead_name));
        assert_eq!(queue(&template, &dead_name)["MessageRetentionPeriod"], FOURTEEN_DAYS);
    }
}

#[test]
fn the_environment_holds_settings_and_no_secret() {
    let expected = json!({
        "SVC_STACK": "prod",
        "SVC_STORE_BUCKET": "svc-{tenant_id}",
        "SVC_STORE_BUCKET_OWNER": "123456789012",
        "SVC_STORE_OBJECT_LOCK": "false",
        "SVC_GRAPH_RU_PER_MINUTE": "1250",
        "SVC_GRAPH_URL": "https://graph.microsoft.com/v1.0",
        "SVC_LOGIN_URL": "https://login.microsoftonline.com",
        "SVC_ALLOW_ERASE": "false",
        "SVC_ALLOW_RESTORE_TO_OTHERS": "false",
        "SVC_ALLOW_RESTORE_TO_OTHER_TENANTS": "false",
        "SVC_MAX_RETENTION_DAYS": "400",
    });
    for function in template().functions().unwrap() {
        assert_eq!(json!(function.environment), expected);
    }
}

#[test]
fn the_table_is_the_one_that_the_ledger_expects() {
    let template = template();
    let table = template.properties("Ledger");
    assert_eq!(table["TableName"], "prod-ledger");
    assert_eq!(table["KeySchema"][0], json!({ "AttributeName": "pk", "KeyType": "HASH" }));
    assert_eq!(table["KeySchema"][1], json!({ "AttributeName": "sk", "KeyType": "RANGE" }));
    assert_eq!(
        table["TimeToLiveSpecification"],
        json!({ "AttributeName": "expires_at", "Enabled": true })
    );
}

#[test]
fn schedules_only_enqueue_and_the_backups_name_their_slot() {
    let template = template();
    let backups = json!({ "version": 1, "type": "schedule", "scheduled_time": "<aws.scheduler.scheduled-time>" });
    let sweep = json!({ "version": 1, "type": "sweep" });
    for (id, queue, message) in
        [("TenantsSchedule", "plan", backups), ("SweepSchedule", "maintain", sweep)]
    {
        let target = &template.properties(id)["Target"];
        let (input, role) =
            (target["Input"].as_str().unwrap(), target["RoleArn"].as_str().unwrap());
        assert_eq!(target["Arn"], queue_arn(queue));
        assert_eq!(serde_json::from_str::<Value>(input).unwrap(), message);
        svc_shared::internals::jobs::Message::parse(input).unwrap();
        for destination in [&target["Arn"], &target["DeadLetterConfig"]["Arn"]] {
            assert!(template.allows(role, "sqs:SendMessage", destination.as_str().unwrap()));
        }
    }
    assert_eq!(who_may(&template, "secretsmanager:ListSecrets", "*"), "plan");
}

#[test]
fn the_command_line_is_told_the_same_settings_as_the_functions() {
    let template = template_with(&[("BucketPrefix", "ours-"), ("ObjectLock", "true")]);
    let secret = template.properties("PublishedSettings");
    let mut published: Value =
        serde_json::from_str(secret["SecretString"].as_str().unwrap()).unwrap();
    published["stack"] = json!("prod");
    let limits = published.as_object_mut().unwrap().remove("limits").unwrap();
    assert_eq!(
        limits,
        json!({"buckets": "ours-????????-????-????-????-????????????*", "max_retention_days": 400})
    );
    let mut variables = template.functions().unwrap().remove(0).environment;
    variables.retain(|name, _| !name.starts_with("SVC_ALLOW_") && name != "SVC_MAX_RETENTION_DAYS");
    let settings =
        variables.iter().map(|(name, value)| (name["SVC_".len()..].to_lowercase(), json!(value)));
    assert_eq!(
        (&secret["Name"], published),
        (&json!("prod/settings"), Value::Object(settings.collect()))
    );
    assert!(
        variables.iter().any(|(name, value)| name == "SVC_STORE_OBJECT_LOCK" && value == "true")
    );
}

#[test]
fn whoever_can_finish_a_backup_locks_what_it_needs_and_nobody_lifts_a_lock() {
    const PUBLISHERS: &str = "commit maintain plan";
    let template = template();
    for (key, lockers) in [
        ("drive/data/o/x", "commit maintain plan transfer"),
        ("site/data/o/x", "commit maintain plan transfer"),
        ("drive/tree/o/x", PUBLISHERS),
        ("site/index/o/x", PUBLISHERS),
        ("drive/manifests/o/x", PUBLISHERS),
        ("_meta/dek.enc", PUBLISHERS),
        ("drive/staging/o/x", ""),
        ("drive/runs/o/x", ""),
        ("drive/_meta/o/x", ""),
    ] {
        let object = format!("{BUCKET}/{key}");
        let actions = [
            "PutObjectRetention",
            "GetObjectRetention",
            "GetObjectVersion",
            "BypassGovernanceRetention",
        ];
        for (action, expected) in actions.into_iter().zip([lockers, FUNCTIONS, FUNCTIONS, ""]) {
            assert_eq!(
                who_may(&template, &format!("s3:{action}"), &object),
                expected,
                "{action} on {key}"
            );
        }
    }
}

#[test]
fn maintain_may_write_what_a_replication_takes() {
    let template = template();
    for (action, key, expected) in [
        ("s3:PutObject", "replica.marker", "maintain"),
        ("s3:PutObject", "replication/owner/snapshot/offsite.json", "maintain"),
        ("s3:DeleteObjectVersion", "replication/owner/gaps/checksum", "maintain"),
        ("s3:PutObject", "reports/job.json", FUNCTIONS),
        ("s3:DeleteObjectVersion", "runs/job/state", FUNCTIONS),
    ] {
        assert_eq!(
            who_may(&template, action, &format!("{BUCKET}/_meta/{key}")),
            expected,
            "{action} on {key}"
        );
    }
}

#[test]
fn without_a_backup_schedule_only_the_sweep_is_left() {
    let template = template_with(&[("BackupSchedule", "")]);
    assert_eq!(template.all("AWS::Scheduler::Schedule").count(), 1);
    assert_eq!(template.schedules().unwrap()[0].every, Duration::from_mins(10));
    assert!(template.properties("NoBackupAlarm").is_null());
}

#[test]
fn an_alarm_watches_every_queue() {
    let template = template_with(&[]);
    for queue in template.all("AWS::SQS::Queue") {
        let alarm =
            if queue["RedrivePolicy"].is_null() { "DeadLetterAlarm" } else { "OldMessageAlarm" };
        let watches = |metric: &Value| {
            metric["MetricStat"]["Metric"]["Dimensions"][0]["Value"] == queue["QueueName"]
        };
        assert!(
            template.properties(alarm)["Metrics"].as_array().unwrap().iter().any(watches),
            "{queue}"
        );
    }
    assert_eq!(template.properties("NoBackupAlarm")["TreatMissingData"], "breaching");
    assert!(
        template
            .all("AWS::CloudWatch::Alarm")
            .all(|alarm| alarm["AlarmActions"] == json!(["AlarmTopic"]))
    );
}

#[test]
fn the_alarms_and_the_dashboard_watch_the_metrics_that_the_functions_emit() {
    let template = template_with(&[("AlarmEmail", "ops@example.com")]);
    let alarms = template.all("AWS::CloudWatch::Alarm").filter(|alarm| alarm["Namespace"] == "svc");
    let mut watched = vec!["JobEnded"];
    for alarm in alarms {
        assert_eq!(alarm["Dimensions"], json!([{"Name": "Stack", "Value": "prod"}]));
        let is_about_silence = alarm["ComparisonOperator"] == "LessThanThreshold";
        assert_eq!(alarm["TreatMissingData"] == "breaching", is_about_silence, "{alarm}");
        watched.push(alarm["MetricName"].as_str().unwrap());
    }
    let body: Value =
        serde_json::from_str(template.properties("Dashboard")["DashboardBody"].as_str().unwrap())
            .unwrap();
    let lines = body["widgets"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it["properties"]["metrics"].as_array());
    let (ours, queues): (Vec<_>, Vec<_>) = lines.flatten().partition(|line| line[0] == "svc");
    let emitted = BTreeSet::from(svc_shared::internals::METRICS);
    assert_eq!(BTreeSet::from_iter(watched), emitted);
    assert_eq!(BTreeSet::from_iter(ours.iter().map(|line| line[1].as_str().unwrap())), emitted);
    assert!(
        template
            .all("AWS::SQS::Queue")
            .all(|queue| queues.iter().any(|line| line[3] == queue["QueueName"]))
    );
    assert_eq!(template.properties("AlarmSubscription")["Endpoint"], "ops@example.com");
}

#[test]
fn a_recorded_call_needs_what_iam_would_ask_for() {
    // As the AWS SDK writes it, with a namespace and an element after the objects.
    let deletion = "<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">\
        <Object><Key>a</Key></Object><Object><Key>b</Key><VersionId>1</VersionId></Object>\
        <Quiet>true</Quiet></Delete>";
    let send = [("x-amz-target", "AmazonSQS.SendMessageBatch")];
    let copy = [("x-amz-copy-source", "b/from%20here"), ("x-amz-object-lock-mode", "GOVERNANCE")];
    for (method, uri, headers, body, expected) in [
        ("GET", "/b/?list-type=2&prefix=a", &[][..], "", "s3:ListBucket b"),
        ("HEAD", "/b/k?versionId=1", &[], "", "s3:GetObjectVersion b/k"),
        (
            "PUT",
            "/b/k?x-id=PutObject",
            &[("if-match", "1")],
            "",
            "s3:PutObject b/k, s3:GetObject b/k",
        ),
        (
            "PUT",
            "/b/k",
            &copy,
            "",
            "s3:PutObject b/k, s3:PutObjectRetention b/k, s3:GetObject b/from here",
        ),
        ("DELETE", "/b/k?uploadId=1", &[], "", "s3:AbortMultipartUpload b/k"),
        ("POST", "/b/?delete", &[], deletion, "s3:DeleteObject b/a, s3:DeleteObjectVersion b/b"),
        ("PUT", "/b/?policy", &[], "", "s3:Unknown b"),
        ("PUT", "/b/k?acl", &[], "", "s3:Unknown b/k"),
        (
            "POST",
            "/",
            &send,
            r#"{"QueueUrl":"http://127.0.0.1/1/q"}"#,
            "sqs:SendMessage arn:aws:sqs:us-east-1:1:q",
        ),
    ] {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let (method, uri) = (&method.parse().unwrap(), &uri.parse().unwrap());
        let needs = Call { method, uri, headers: &headers, body: body.as_bytes() }.needs("1");
        let needs: Vec<_> = needs
            .iter()
            .map(|(action, arn)| format!("{action} {}", arn.replace("arn:aws:s3:::", "")))
            .collect();
        assert_eq!(needs.join(", "), expected);
    }
}

#[test]
fn each_function_writes_only_its_own_part_of_the_bucket() {
    const BACKUP: &str = "commit maintain plan transfer";
    // The directory, and who may put, delete versions and clear away uploads in it.
    let rights = [
        ("data", "maintain transfer", "maintain", BACKUP),
        ("staging", "transfer", BACKUP, BACKUP),
        ("tree", "commit maintain plan", "maintain", "maintain"),
        ("manifests", "commit maintain plan", "maintain", "maintain"),
        ("index", "commit maintain plan", "maintain", "maintain"),
        ("_meta", BACKUP, "maintain", "maintain"),
        ("runs", FUNCTIONS, FUNCTIONS, "maintain"),
        ("reports", FUNCTIONS, "maintain", "maintain"),
    ];
    let template = template();
    for workload in Workload::ALL {
        for (directory, put, delete, uploads) in rights {
            let object = format!("{BUCKET}/{workload}/{directory}/owner/name");
            let actions = ["GetObject", "PutObject", "DeleteObjectVersion", "DeleteObject"];
            let actions =
                actions.into_iter().chain(["AbortMultipartUpload", "ListMultipartUploadParts"]);
            for (action, expected) in
                actions.zip([FUNCTIONS, put, delete, delete, uploads, uploads])
            {
                assert_eq!(
                    who_may(&template, &format!("s3:{action}"), &object),
                    expected,
                    "{action} on {object}"
                );
            }
        }
    }
    let key = format!("{BUCKET}/_meta/dek.enc");
    assert_eq!(who_may(&template, "s3:PutObject", &key), "maintain plan");
    assert_eq!(who_may(&template, "s3:DeleteObjectVersion", &key), "maintain");
}

#[test]
fn whatever_is_granted_on_one_workload_is_granted_on_all() {
    let text = std::fs::read_to_string(template_path()).unwrap();
    let mut granted = Workload::ALL.map(|_| Vec::new());
    for (_, path) in text.lines().filter_map(|line| line.split_once("${BucketPattern}/")) {
        let Some((top, rest)) = path.split_once('/') else { continue };
        if top != "_meta" && top != "*" {
            let workload = Workload::ALL.iter().position(|workload| workload.name() == top);
            granted[workload.unwrap_or_else(|| panic!("{top} is no workload"))].push(rest);
        }
    }
    assert!(granted[0].contains(&"data/*"));
    for (workload, paths) in Workload::ALL.iter().zip(&granted) {
        assert_eq!(*paths, granted[0], "{workload}");
    }
}

#[test]
fn the_policies_fit_what_iam_takes_even_with_the_longest_bucket_names() {
    let (prefix, pattern) = ("p".repeat(27), "?".repeat(63));
    let template = template_with(&[("BucketPrefix", &prefix), ("BucketPattern", &pattern)]);
    let sizes = |kind, field: &str| -> Vec<usize> {
        template.all(kind).map(|resource| resource[field].to_string().len()).collect()
    };
    let managed = sizes("AWS::IAM::ManagedPolicy", "PolicyDocument");
    assert!(managed.iter().any(|size| *size > 2000) && managed.iter().all(|size| *size <= 6144));
    assert!(sizes("AWS::IAM::Role", "Policies").iter().all(|size| *size <= 10_240));
}

#[test]
fn all_functions_list_the_bucket_and_only_plan_and_maintain_provision_it() {
    let template = template();
    for action in ["s3:ListBucket", "s3:ListBucketVersions", "s3:ListBucketMultipartUploads"] {
        assert_eq!(who_may(&template, action, BUCKET), FUNCTIONS);
        assert_eq!(who_may(&template, action, "arn:aws:s3:::payroll"), "");
    }
    for action in [
        "CreateBucket",
        "PutBucketVersioning",
        "GetLifecycleConfiguration",
        "PutLifecycleConfiguration",
    ] {
        assert_eq!(who_may(&template, &format!("s3:{action}"), BUCKET), "maintain plan");
    }
}

#[test]
fn maintain_sees_old_versions_and_their_locks_and_cannot_bypass_them() {
    let (template, object) = (template(), format!("{BUCKET}/drive/manifests/owner/name"));
    for (action, resource, is_allowed) in [
        ("s3:GetBucketVersioning", BUCKET, true),
        ("s3:GetBucketObjectLockConfiguration", BUCKET, true),
        ("s3:GetObjectVersion", &object, true),
        ("s3:GetObjectRetention", &object, true),
        ("s3:BypassGovernanceRetention", &object, false),
    ] {
        assert_eq!(
            who_may(&template, action, resource).contains("maintain"),
            is_allowed,
            "{action}"
        );
    }
}

#[test]
fn messages_flow_only_along_the_pipeline() {
    let senders = [
        ("plan", "commit maintain plan"),
        ("transfer", "commit maintain plan transfer"),
        ("commit", "commit maintain plan transfer"),
        ("restore", "maintain plan restore"),
        ("maintain", "maintain plan"),
    ];
    let template = template();
    for (queue, senders) in senders {
        for action in ["sqs:GetQueueUrl", "sqs:SendMessage"] {
            assert_eq!(
                who_may(&template, action, &queue_arn(queue)),
                senders,
                "{action} on {queue}"
            );
        }
        for action in ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"] {
            assert_eq!(who_may(&template, action, &queue_arn(queue)), queue);
        }
    }
}

#[test]
fn all_functions_keep_the_ledger_log_and_read_only_tenant_secrets() {
    let template = template();
    let arn = |service: &str, resource: &str| {
        format!("arn:aws:{service}:us-east-1:123456789012:{resource}")
    };
    for action in ["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:Query"]
    {
        assert_eq!(who_may(&template, action, &arn("dynamodb", "table/prod-ledger")), FUNCTIONS);
    }
    assert_eq!(
        who_may(&template, "logs:PutLogEvents", &arn("logs", "log-group:/svc/prod:log-stream:1")),
        FUNCTIONS
    );
    let readers = |secret| {
        who_may(&template, "secretsmanager:GetSecretValue", &arn("secretsmanager", secret))
    };
    assert_eq!(readers("secret:prod/tenants/t-AbCdEf"), FUNCTIONS);
    assert_eq!(readers("secret:prod/database-AbCdEf"), "");
}

#[test]
fn every_grant_is_of_named_actions_on_named_resources() {
    let template = template();
    for function in template.functions().unwrap() {
        for statement in
            template.statements(&function.role).filter(|statement| statement["Effect"] != "Deny")
        {
            assert_eq!(
                (&statement["Effect"], statement.as_object().unwrap().len()),
                (&json!("Allow"), 3)
            );
            assert!(!statement["Action"].to_string().contains('*'), "{statement}");
            let takes_no_resource = statement["Action"] == "secretsmanager:ListSecrets";
            assert!(
                takes_no_resource || !statement["Resource"].to_string().contains("\"*"),
                "{statement}"
            );
        }
    }
}

#[test]
fn the_parameters_reach_each_function_as_its_authority() {
    for (parameters, expected) in [
        (&[][..], (false, false, false, 400)),
        (&[("AllowErase", "true"), ("MaxRetentionDays", "0")], (true, false, false, 0)),
        (&[("AllowRestoreToOthers", "true")], (false, true, false, 400)),
        (&[("AllowRestoreToOtherTenants", "true")], (false, false, true, 400)),
    ] {
        for function in template_with(parameters).functions().unwrap() {
            let it = Authority::from_variables(Function::Plan, |name| {
                function.environment.get(name).cloned()
            })
            .unwrap();
            assert_eq!(
                (
                    it.allow_erase,
                    it.allow_restore_to_others,
                    it.allow_restore_to_other_tenants,
                    it.max_retention_days
                ),
                expected
            );
        }
    }
}

#[test]
fn iam_lets_no_function_set_a_lock_beyond_the_limit() {
    let (template, blob) =
        (template_with(&[("MaxRetentionDays", "38")]), format!("{BUCKET}/drive/data/o/x"));
    for function in template.functions().unwrap() {
        let may_lock = |days| {
            template.allows_locking(&function.role, "s3:PutObjectRetention", &blob, Some(days))
        };
        assert_eq!(
            (may_lock(38), may_lock(39)),
            (function.name != "restore", false),
            "{}",
            function.name
        );
    }
}

#[test]
fn audit_records_can_only_be_deleted_where_erasures_are_allowed() {
    let record = format!("{BUCKET}/_meta/audit/1-restore-job.began");
    for action in ["s3:DeleteObject", "s3:DeleteObjectVersion"] {
        assert_eq!(who_may(&template(), action, &record), "");
        assert_eq!(who_may(&template_with(&[("AllowErase", "true")]), action, &record), "maintain");
    }
}

#[test]
fn the_roles_reach_tenants_buckets_and_their_replicas_and_no_other_that_shares_the_prefix() {
    let template = template();
    assert_eq!(
        who_may(&template, "s3:PutObject", &format!("{BUCKET}-offsite/drive/data/o/x")),
        "maintain transfer"
    );
    for function in template.functions().unwrap() {
        for statement in
            template.statements(&function.role).filter(|statement| statement["Effect"] == "Allow")
        {
            let resources = statement["Resource"].to_string();
            assert_eq!(
                resources.matches(":s3:::").count(),
                resources.matches(":s3:::svc-????????-").count(),
                "{statement}"
            );
        }
    }
    let id = BUCKET.rsplit_once("svc-").unwrap().1;
    for unrelated in
        ["svc-payroll", "svc-payroll/drive/data/o/x", &format!("svc-payroll/exports/{id}.csv")]
    {
        for action in [
            "ListBucket",
            "GetObject",
            "PutObject",
            "DeleteObjectVersion",
            "PutLifecycleConfiguration",
        ] {
            assert_eq!(
                who_may(&template, &format!("s3:{action}"), &format!("arn:aws:s3:::{unrelated}")),
                ""
            );
        }
    }
    let widened = template_with(&[("BucketPattern", "*")]);
    assert_eq!(
        who_may(&widened, "s3:ListBucket", &format!("arn:aws:s3:::svc-offsite-{id}")),
        FUNCTIONS
    );
}

#[test]
fn a_bucket_pattern_needs_no_star() {
    let exact = template_with(&[("BucketPattern", BUCKET.rsplit_once("svc-").unwrap().1)]);
    assert_eq!(who_may(&exact, "s3:ListBucket", BUCKET), FUNCTIONS);
    for action in ["s3:GetObject", "s3:GetObjectVersion", "s3:GetObjectRetention"] {
        assert_eq!(who_may(&exact, action, &format!("{BUCKET}/drive/data/o/x")), FUNCTIONS);
        assert_eq!(who_may(&exact, action, &format!("{BUCKET}-offsite/drive/data/o/x")), "");
    }
}

#[test]
fn the_mappings_fit_the_ten_concurrent_executions_of_a_new_account() {
    assert!(
        template().functions().unwrap().iter().map(|function| function.concurrency).sum::<u32>()
            <= 10
    );
}

#[test]
fn an_alarm_watches_the_errors_and_the_throttles_of_every_function() {
    let template = template();
    for (alarm, name) in [("FunctionErrorAlarm", "Errors"), ("FunctionThrottleAlarm", "Throttles")]
    {
        let alarm = template.properties(alarm);
        assert_eq!(
            (&alarm["ComparisonOperator"], &alarm["Threshold"]),
            (&json!("GreaterThanThreshold"), &json!(0))
        );
        for function in template.all("AWS::Serverless::Function") {
            let dimensions = json!([{"Name": "FunctionName", "Value": function["FunctionName"]}]);
            let metric =
                json!({"Namespace": "AWS/Lambda", "MetricName": name, "Dimensions": dimensions});
            assert!(
                alarm["Metrics"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|it| it["MetricStat"]["Metric"] == metric)
            );
        }
    }
}

#[test]
fn the_manuals_commands_build_for_the_templates_architecture_and_set_an_alarm_address() {
    let manual = include_str!("../../../docs/deploying.md").replace("\\\n", "");
    let command = |start: &str| manual.lines().find(|line| line.starts_with(start)).unwrap();
    let (_, overrides) = command("sam deploy").split_once("--parameter-overrides").unwrap();
    let mut deployment = Deployment::new("prod", "123456789012");
    deployment.parameters.clear();
    deployment.override_parameters(overrides).unwrap();
    let template = Template::load(&template_path(), &deployment).unwrap();

    assert!(template.properties("AlarmSubscription")["Endpoint"].as_str().unwrap().contains('@'));
    for (name, parameter) in template.document["Parameters"].as_object().unwrap() {
        assert_eq!(
            parameter["Default"].is_null(),
            deployment.parameters.contains_key(name),
            "{name}"
        );
        assert!(manual.contains(&format!("`{name}`")), "the manual lacks {name}");
    }
    // Without this setting, cargo-lambda builds for the machine that it runs on.
    let (_, build) = include_str!("../../../Cargo.toml")
        .split_once("[workspace.metadata.lambda.build]")
        .unwrap();
    let architecture = template.properties("PlanFunction")["Architectures"][0].as_str().unwrap();
    assert!(
        build
            .split("\n\n")
            .next()
            .unwrap()
            .lines()
            .any(|line| line == format!("{architecture} = true"))
    );
    assert!(!command("cargo lambda build").contains("--arm64"));
}
