//! Telling AWS from the servers that imitate it.

use url::Url;

/// Whether an endpoint is Amazon's own S3, as it is when there is none.
pub fn is_aws_s3(endpoint: Option<&str>) -> bool {
    let Some(endpoint) = endpoint else { return true };
    let Ok(url) = Url::parse(endpoint) else { return false };
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let Some(name) = [".amazonaws.com", ".amazonaws.com.cn"].iter().find_map(|domain| host.strip_suffix(domain)) else {
        return false;
    };
    // Customers' machines and load balancers are in those domains too, the latter under names of their choosing.
    name.split('.').any(|label| label == "s3" || label.starts_with("s3-"))
        && !name.split('.').any(|label| label == "elb")
}

/// Names a bucket the same however its endpoint is spelt, and without any password in that. AWS has one namespace.
pub(super) fn address(endpoint: Option<&str>, bucket: &str) -> String {
    let server = endpoint.filter(|_| !is_aws_s3(endpoint)).and_then(|endpoint| Url::parse(endpoint).ok());
    match server {
        Some(url) => format!("{}{}/{bucket}", url.origin().ascii_serialization(), url.path().trim_end_matches('/')),
        None => format!("s3://{bucket}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_has_one_address_on_each_server() {
        for (endpoint, expected) in [
            (None, "s3://b"),
            (Some("https://s3.eu-west-1.amazonaws.com"), "s3://b"),
            (Some("https://s3.example"), "https://s3.example/b"),
            (Some("https://user:secret@S3.example:443/"), "https://s3.example/b"),
            (Some("http://127.0.0.1:9000/s3/"), "http://127.0.0.1:9000/s3/b"),
        ] {
            assert_eq!(address(endpoint, "b"), expected);
        }
    }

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
            ("s3.amazonaws.com.example", false),
            ("s3.example/s3.amazonaws.com", false),
            ("127.0.0.1:9000", false),
        ] {
            assert_eq!(is_aws_s3(Some(&format!("https://{host}"))), is_aws, "{host}");
        }
    }
}
