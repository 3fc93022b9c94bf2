#![doc = include_str!("../README.md")]

#[cfg_attr(not(feature = "aws"), path = "aws/disabled.rs")]
mod aws;
mod backup;
mod browse;
mod clock;
mod crypto;
#[cfg(test)]
mod damaged;
mod doctor;
mod each_owner;
#[warn(missing_docs)]
mod error;
mod format;
mod graph;
mod halt;
mod health;
mod input;
mod jobs;
#[cfg(test)]
mod layers;
mod ledger;
mod m365;
mod maintain;
mod meter;
#[warn(missing_docs)]
mod model;
mod pasted;
mod queue;
mod repository;
mod restore;
mod runtime;
mod save;
#[warn(missing_docs)]
mod sdk;
mod settings;
mod source;
mod store;
mod swap;
mod util;

pub use error::{Error, ErrorKind, Result};
pub use jiff::{Timestamp, civil::Date};
pub use model::*;
pub use sdk::{Drive, Files, InnerLink, Jobs, Mail, Site, Stack, Svc};
pub use secrecy::{ExposeSecret, SecretString};
pub use settings::Settings;

/// For this workspace's functions, tools and tests. Not part of the SDK: anything here may change
/// in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::input::decode_text;
    pub use crate::runtime::{
        ConfiguredTenant, METRICS, RegisteredTenants, Wiring, handle, handle_in_time, run_function,
        workflow,
    };
    pub use crate::sdk::Overrides;
    pub use crate::settings::{InForce, Key, Keyring, LocalStore};
    pub use crate::util::{escape, shell_word};

    pub mod aws {
        pub use crate::aws::{
            DynamoLedger, EventBus, S3Store, SdkConfig, SqsQueue, account_id, load_config,
            read_secret, write_secret,
        };
    }

    pub mod clock {
        pub use crate::clock::{Clock, Deadline, SystemClock};
    }

    pub mod crypto {
        pub use crate::crypto::{
            Checksum, DataKey, FRAME_SIZE, FrameCipher, FrameHeader, Hasher, KeyCost, Unsealed,
            open,
        };
    }

    pub mod format {
        pub use crate::format::{
            BlobId, Bundle, Change, ChangeLog, Content, Cursor, DriveTree, EndedRun, LastSnapshot,
            MailDetails, Manifest, PayloadFormat, Record, Scope, new_snapshot_id,
        };
    }

    pub mod jobs {
        pub use crate::jobs::{
            Authority, Context, Delivery, Internal, JobRecord, Limits, Message, Replica, Services,
            TaskId, Tenant, Tenants, job_id, known_stores, lock, publish, request_stop,
        };
    }

    pub mod ledger {
        pub use crate::ledger::{Ledger, Revision, Row, RowKey, SqliteLedger};
    }

    pub mod queue {
        pub use crate::queue::{Function, MAX_DELAY, MemoryQueue, Outgoing, Queue};
    }

    pub mod repository {
        pub use crate::repository::{
            BlobReader, Edit, Holder, KeyCache, Lease, Paths, Repository, RunObjects,
            STREAMING_THRESHOLD, Slot, Walk,
        };
    }

    pub mod store {
        pub use crate::store::{
            Completion, Condition, DirectoryStore, ETag, ListedObject, MAX_PARTS, MAX_SINGLE_COPY,
            MIN_PART_SIZE, Object, ObjectLock, ObjectVersion, OpenUpload, Protection, Put, Removal,
            S3Options, Store, Upload, VersionPosition, probe,
        };
    }
}
