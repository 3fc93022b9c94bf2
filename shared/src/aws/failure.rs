//! Turns the SDK's errors into ours: one message that names the service, the cause and the fix.

use std::error::Error as StdError;
use std::iter::successors;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use super::{SdkConfig, custom_endpoint};
use crate::error::{Error, ErrorKind};

/// The codes for a body that does not match its checksum: that of AWS, and that of MinIO for a CRC.
const WRONG_CHECKSUM: [&str; 2] = ["BadDigest", "XAmzContentChecksumMismatch"];

/// The AWS services that svc calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    S3,
    Sqs,
    DynamoDb,
    EventBridge,
    SecretsManager,
    Sts,
}

impl Service {
    /// Returns the name that people use, which is also the SDK's id for the service.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::S3 => "S3",
            Self::Sqs => "SQS",
            Self::DynamoDb => "DynamoDB",
            Self::EventBridge => "EventBridge",
            Self::SecretsManager => "Secrets Manager",
            Self::Sts => "STS",
        }
    }
}

/// Why a request failed, in the same form for every service and operation.
#[derive(Debug)]
pub(crate) enum SdkFailure {
    /// The service replied with an error.
    Refused(ServiceRefusal),
    /// No whole reply came.
    Unreachable(String),
    NoCredentials,
    /// The request could not be put together, for example because the endpoint is no URL.
    Unsendable(String),
}

/// An error reply from a service.
#[derive(Debug)]
pub(crate) struct ServiceRefusal {
    status: Option<u16>,
    code: String,
    message: String,
    /// Where S3 says that the bucket is.
    bucket_region: Option<String>,
}

impl SdkFailure {
    /// Returns the failure of one entry in a batch that succeeded as a whole.
    pub(crate) fn of_entry(code: Option<&str>, message: Option<&str>) -> Self {
        let (code, message) =
            (code.unwrap_or_default().to_owned(), message.unwrap_or_default().to_owned());
        Self::Refused(ServiceRefusal { status: None, code, message, bucket_region: None })
    }

    /// Returns the failure for a connection that could not be made, or that broke.
    pub(crate) fn broken(error: &(dyn StdError + 'static)) -> Self {
        Self::Unreachable(root_cause(error))
    }

    /// Returns whether the service replied with this error code.
    pub(crate) fn is(&self, code: &str) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code == code)
    }

    /// Returns whether the service gave Object Lock as its reason.
    pub(crate) fn names_object_lock(&self) -> bool {
        matches!(self, Self::Refused(refusal) if names_object_lock(refusal))
    }

    /// Returns whether a condition did not hold. After a long request, the code comes inside a 200.
    pub(crate) fn is_failed_condition(&self) -> bool {
        self.status() == Some(412) || self.is("PreconditionFailed")
    }

    /// Returns whether another conditional write was under way.
    pub(crate) fn is_conflict(&self) -> bool {
        self.status() == Some(409) || self.is("ConditionalRequestConflict")
    }

    /// Returns whether the server has found that a body does not match its checksum.
    pub(crate) fn is_wrong_checksum(&self) -> bool {
        WRONG_CHECKSUM.iter().any(|code| self.is(code))
    }

    /// Returns whether the server lacks the operation, or one of its headers.
    pub(crate) fn is_not_implemented(&self) -> bool {
        self.status() == Some(501) || self.is("NotImplemented")
    }

    /// Returns whether the server began a 200 and then sent no result, or an error that may pass.
    /// The work may have been done.
    pub(crate) fn is_unfinished_success(&self) -> bool {
        let Self::Refused(refusal) = self else { return false };
        refusal.status == Some(200) && (refusal.code.is_empty() || is_transient(refusal))
    }

    /// Returns the HTTP status, if there was a reply that has one.
    pub(crate) fn status(&self) -> Option<u16> {
        match self {
            Self::Refused(refusal) => refusal.status,
            _ => None,
        }
    }
}

impl<E: ProvideErrorMetadata + StdError + 'static> From<SdkError<E>> for SdkFailure {
    fn from(error: SdkError<E>) -> Self {
        match &error {
            SdkError::ServiceError(reply) => Self::Refused(ServiceRefusal {
                status: Some(reply.raw().status().as_u16()),
                code: reply.err().code().unwrap_or_default().to_owned(),
                message: reply.err().message().unwrap_or_default().to_owned(),
                bucket_region: reply.raw().headers().get("x-amz-bucket-region").map(str::to_owned),
            }),
            SdkError::TimeoutError(_) => Self::Unreachable("the request timed out".to_owned()),
            _ if mentions(&error, "valid URI") => Self::Unsendable(root_cause(&error)),
            _ if mentions(&error, "credential") && !is_a_failed_renewal(&error) => {
                Self::NoCredentials
            }
            SdkError::ConstructionFailure(_) => Self::Unsendable(root_cause(&error)),
            SdkError::DispatchFailure(dispatch) if dispatch.is_user() => {
                Self::Unsendable(root_cause(&error))
            }
            _ => Self::broken(&error),
        }
    }
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    successors(Some(error), |&error| error.source())
}

fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// Returns whether any cause has these words. The SDK reports a bad endpoint and missing
/// credentials as it does a lost connection, so only the wording tells.
fn mentions(error: &(dyn StdError + 'static), words: &str) -> bool {
    causes(error).any(|cause| cause.to_string().contains(words))
}

/// Returns whether credentials are configured, and their source has not replied.
fn is_a_failed_renewal(error: &(dyn StdError + 'static)) -> bool {
    !mentions(error, "was not enabled")
        && ["timed out", "dispatch failure"].iter().any(|words| mentions(error, words))
}

/// What a client talks to, for its error messages.
#[derive(Debug, Clone)]
pub(crate) struct ServiceTarget {
    service: Service,
    /// Such as "the bucket backups".
    resource: String,
    /// `None` for AWS itself.
    pub(crate) endpoint: Option<String>,
}

impl ServiceTarget {
    pub(crate) fn new(config: &SdkConfig, service: Service, resource: impl Into<String>) -> Self {
        Self { service, resource: resource.into(), endpoint: custom_endpoint(config, service) }
    }

    /// Turns the failure of an operation into an error. Its kind is `Unavailable` if trying again
    /// may help.
    pub(crate) fn explain(&self, operation: &str, failure: impl Into<SdkFailure>) -> Error {
        let (server, resource) = (self.server(), &self.resource);
        match failure.into() {
            SdkFailure::Refused(refusal) => self.explain_refusal(operation, &refusal),
            SdkFailure::Unreachable(cause) => Error::unavailable(format!(
                "Cannot reach {server} for {resource}: {cause}. Check the endpoint and the \
                 network, then try again."
            )),
            SdkFailure::NoCredentials => Error::storage(format!(
                "Found no usable credentials for {server}. Set {}, or choose an AWS profile.",
                self.key_settings()
            )),
            SdkFailure::Unsendable(cause) => Error::storage(format!(
                "Cannot send {operation} to {server}: {cause}. Check the endpoint, the region \
                 and the name of {resource}."
            )),
        }
    }

    /// Returns the error for a success that lacks something which the protocol promises.
    pub(crate) fn incomplete_reply(&self, operation: &str, missing: &str) -> Error {
        let (server, service) = (self.server(), self.service.name());
        Error::storage(format!(
            "{server} answered {operation} without {missing}. Check that the endpoint is {service}."
        ))
    }

    /// Returns the error for a copy or a completion that has returned 200 again and again, and
    /// never with its result.
    pub(crate) fn unconfirmed(&self, operation: &str) -> Error {
        let (server, resource) = (self.server(), &self.resource);
        Error::unavailable(format!(
            "{server} accepted {operation} on {resource}, but did not confirm it. The service is \
             failing; try again later."
        ))
    }

    /// Returns the error for a server that does not know `If-None-Match` or `If-Match` on a write.
    pub(crate) fn lacks_conditional_writes(&self) -> Error {
        let (server, resource) = (self.server(), &self.resource);
        let message = format!(
            "{server} refuses conditional writes to {resource} (NotImplemented), which svc \
             needs. Use a server that has them."
        );
        Error::new(ErrorKind::UnsupportedStore, message)
    }

    fn explain_refusal(&self, operation: &str, refusal: &ServiceRefusal) -> Error {
        let (kind, advice) = self.diagnose(refusal);
        let reason = match (refusal.code.as_str(), refusal.status) {
            ("", Some(status)) => format!("HTTP {status}"),
            (code, _) => code.to_owned(),
        };
        Error::new(
            kind,
            format!(
                "{} refused {operation} on {} ({reason}). {advice}",
                self.server(),
                self.resource
            ),
        )
    }

    fn diagnose(&self, refusal: &ServiceRefusal) -> (ErrorKind, String) {
        let ServiceRefusal { status, code, message, bucket_region } = refusal;
        let advice = match code.as_str() {
            "NoSuchBucket" => {
                return (
                    ErrorKind::NoBackups,
                    "It does not exist; the first backup creates it.".into(),
                );
            }
            "InvalidObjectState" => {
                let advice = "The object is archived. Restore it in S3 (RestoreObject), and keep \
                              the bucket out of archive storage classes.";
                return (ErrorKind::Archived, advice.into());
            }
            _ if is_transient(refusal) => {
                return (
                    ErrorKind::Unavailable,
                    "The service is busy or failing; try again later.".into(),
                );
            }
            _ if names_object_lock(refusal) => {
                "Object Lock protects the object until its retention ends.".into()
            }
            "SignatureDoesNotMatch"
            | "InvalidSignatureException"
            | "InvalidAccessKeyId"
            | "InvalidClientTokenId"
            | "UnrecognizedClientException"
            | "InvalidToken" => format!(
                "The keys are wrong, or this machine's clock is more than 15 minutes off. Check \
                 {}, and the clock.",
                self.key_settings()
            ),
            "RequestTimeTooSkewed" | "RequestExpired" => {
                "This machine's clock is more than 15 minutes off. Set it right.".into()
            }
            "ExpiredToken" | "ExpiredTokenException" => {
                "The credentials have expired. Renew them.".into()
            }
            "BucketAlreadyExists" => {
                "Another account owns that name. Choose a new one with SVC_STORE_BUCKET.".into()
            }
            "InvalidBucketName" => {
                "SVC_STORE_BUCKET must come to between 3 and 63 lower-case letters, digits, dots \
                 and hyphens."
                    .into()
            }
            "InvalidStorageClass" => {
                "The server lacks that storage class. Set SVC_STORE_STORAGE_CLASS, or \
                 store_storage_class in a file, to STANDARD."
                    .into()
            }
            "PermanentRedirect"
            | "AuthorizationHeaderMalformed"
            | "IllegalLocationConstraintException" => {
                format!(
                    "Set SVC_STORE_REGION to {}.",
                    bucket_region.as_deref().unwrap_or("the bucket's region")
                )
            }
            "QueueDoesNotExist"
            | "AWS.SimpleQueueService.NonExistentQueue"
            | "ResourceNotFoundException" => {
                "It does not exist. Check SVC_STACK and the region, and that the stack is \
                 deployed."
                    .into()
            }
            "NotImplemented" => "The server lacks this feature, which svc needs.".into(),
            _ if *status == Some(403) || code.starts_with("AccessDenied") => match self.service {
                Service::S3 => {
                    "Access is denied. Grant the operation to these credentials or, if the \
                     bucket's name belongs to another account, choose a new one with \
                     SVC_STORE_BUCKET."
                        .into()
                }
                _ => "Access is denied. Grant the operation to these credentials.".into(),
            },
            "" => format!("Check that the endpoint is {}.", self.service.name()),
            _ => format!(
                "It said: {}",
                message.chars().filter(|c| !c.is_control()).take(300).collect::<String>()
            ),
        };
        (ErrorKind::Storage, advice)
    }

    fn server(&self) -> String {
        let name = self.service.name();
        let Some(endpoint) = &self.endpoint else { return name.to_owned() };
        // Whatever stands before an @ may be a password.
        format!("{name} at {}", endpoint.rsplit('@').next().unwrap_or_default())
    }

    fn key_settings(&self) -> &'static str {
        match (self.service, &self.endpoint) {
            (Service::S3, Some(_)) => "SVC_STORE_ACCESS_KEY and SVC_STORE_SECRET_KEY",
            _ => "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        }
    }
}

/// A lock and a missing grant share their code, so only the wording tells them apart.
fn names_object_lock(refusal: &ServiceRefusal) -> bool {
    ["protected by object lock", "forbidden by object lock", "WORM protected"]
        .iter()
        .any(|sign| refusal.message.contains(sign))
}

fn is_transient(refusal: &ServiceRefusal) -> bool {
    const CODES: [&str; 10] = [
        "ConditionalRequestConflict",
        "IncompleteBody",
        "InternalError",
        "OperationAborted",
        "ProvisionedThroughputExceededException",
        "RequestLimitExceeded",
        "RequestTimeout",
        "ServiceUnavailable",
        "SlowDown",
        "TransactionConflictException",
    ];
    matches!(refusal.status, Some(408 | 429 | 500 | 502..=504))
        || refusal.code.contains("Throttl")
        || CODES.iter().chain(&WRONG_CHECKSUM).any(|code| refusal.code == *code)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explain(service: Service, status: u16, code: &str, message: &str) -> Error {
        let target = ServiceTarget {
            service,
            resource: "the thing".into(),
            endpoint: Some("http://me:hunter2@host".into()),
        };
        let bucket_region = Some("eu-west-1".into());
        let refusal = ServiceRefusal {
            status: Some(status),
            code: code.into(),
            message: message.into(),
            bucket_region,
        };
        target.explain("Call", SdkFailure::Refused(refusal))
    }

    #[test]
    fn each_refusal_gets_its_kind_and_its_advice() {
        use ErrorKind::{Archived, NoBackups, Storage, Unavailable};
        let cases = [
            (Service::S3, 404, "NoSuchBucket", "", NoBackups, "first backup"),
            (Service::S3, 503, "SlowDown", "", Unavailable, "try again"),
            (Service::S3, 200, "InternalError", "", Unavailable, "try again"),
            (
                Service::S3,
                403,
                "SignatureDoesNotMatch",
                "",
                Storage,
                "SVC_STORE_SECRET_KEY, and the clock",
            ),
            (Service::S3, 403, "AccessDenied", "Access Denied", Storage, "another account"),
            (
                Service::S3,
                403,
                "AccessDenied",
                "object protected by object lock.",
                Storage,
                "Object Lock",
            ),
            (
                Service::S3,
                400,
                "InvalidRequest",
                "Object is WORM protected",
                Storage,
                "Object Lock",
            ),
            (Service::S3, 403, "InvalidObjectState", "", Archived, "RestoreObject"),
            (Service::S3, 409, "BucketAlreadyExists", "", Storage, "SVC_STORE_BUCKET"),
            (Service::S3, 301, "PermanentRedirect", "", Storage, "SVC_STORE_REGION to eu-west-1"),
            (Service::S3, 405, "", "", Storage, "(HTTP 405). Check that the endpoint is S3"),
            (Service::Sqs, 400, "QueueDoesNotExist", "", Storage, "SVC_STACK"),
            (Service::Sqs, 403, "RequestThrottled", "", Unavailable, "try again"),
            (Service::DynamoDb, 400, "AccessDeniedException", "", Storage, "Grant the operation"),
            (
                Service::DynamoDb,
                400,
                "ProvisionedThroughputExceededException",
                "",
                Unavailable,
                "try again",
            ),
            (Service::DynamoDb, 400, "ValidationException", "Too\nbig", Storage, "It said: Toobig"),
        ];
        for (service, status, code, message, kind, advice) in cases {
            let error = explain(service, status, code, message);
            assert_eq!(error.kind(), kind, "{error}");
            assert!(
                error.to_string().starts_with(&format!("{} at host refused", service.name())),
                "{error}"
            );
            assert!(error.to_string().contains(advice), "{error}");
        }
    }
}
