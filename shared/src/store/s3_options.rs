//! Which S3 bucket to use, and whether it is on AWS. Nothing here needs the AWS SDK.

use secrecy::SecretString;
use url::Url;

use crate::model::StorageClass;

/// Which bucket to use, and whatever differs from the AWS configuration.
#[derive(Debug, Clone, Default)]
#[cfg_attr(not(feature = "aws"), allow(dead_code, reason = "only the S3 store reads it"))]
pub struct S3Options {
    pub bucket: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// An access key and its secret.
    pub keys: Option<(String, SecretString)>,
    /// The account that must own the bucket. Bucket names are global, so a stranger could have
    /// taken ours first.
    pub expected_owner: Option<String>,
    /// Whether a new bucket is created with Object Lock. One that exists is left as it is: the step
    /// cannot be undone.
    pub object_lock: bool,
    /// The storage class of new blobs. `None` leaves it to the server.
    pub storage_class: Option<StorageClass>,
}

/// Returns whether an endpoint is Amazon's own S3, as it is when there is none.
pub fn is_aws_s3(endpoint: Option<&str>) -> bool {
    let Some(endpoint) = endpoint else { return true };
    let Ok(url) = Url::parse(endpoint) else { return false };
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let Some(name) =
        [".amazonaws.com", ".amazonaws.com.cn"].iter().find_map(|domain| host.strip_suffix(domain))
    else {
        return false;
    };
    // Customers' load balancers and databases are in those domains too, under names of their
    // choosing. Such a name ends in that of its service, which S3's own never do.
    let is_region =
        |label: &str| label.contains('-') && label.ends_with(|c: char| c.is_ascii_digit());
    let is_s3 = |label: &str| label == "s3" || label.starts_with("s3-");
    let mut labels = name.rsplit('.');
    labels
        .find(|label| is_s3(label) || !(is_region(label) || matches!(*label, "dualstack" | "vpce")))
        .is_some_and(is_s3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aws_is_known_by_any_of_its_names_and_by_no_other() {
        assert!(is_aws_s3(None));
        for (host, is_aws) in [
            ("s3.amazonaws.com", true),
            ("S3.eu-west-1.AmazonAWS.com.:443/", true),
            ("s3-fips.dualstack.us-east-1.amazonaws.com", true),
            ("bucket.vpce-1a.s3.us-east-1.vpce.amazonaws.com", true),
            ("s3.cn-north-1.amazonaws.com.cn", true),
            ("ec2-192-0-2-1.compute-1.amazonaws.com", false),
            ("s3-minio-1.eu-west-1.elb.amazonaws.com", false),
            ("s3-db.abc123.eu-west-1.rds.amazonaws.com", false),
            ("s3-api.execute-api.eu-west-1.amazonaws.com", false),
            ("s3-external-1.amazonaws.com", true),
            ("s3.amazonaws.com.example", false),
            ("s3.example/s3.amazonaws.com", false),
            ("127.0.0.1:9000", false),
        ] {
            assert_eq!(is_aws_s3(Some(&format!("https://{host}"))), is_aws, "{host}");
        }
    }
}
