//! What Microsoft lets one application ask of Graph.

/// Microsoft's published throttling limits, for planning around svc. It paces itself by the first
/// tier of the file pool unless
/// [`Settings::graph_ru_per_minute`](crate::Settings::graph_ru_per_minute) says otherwise.
///
/// ```
/// let tier = svc_shared::GRAPH_SERVICE_LIMITS.sharepoint_onedrive.tier_for(3_000);
/// assert_eq!(tier.resource_units_per_minute, 2_500);
/// ```
pub const GRAPH_SERVICE_LIMITS: GraphServiceLimits = GraphServiceLimits {
    outlook: MailboxLimits {
        requests_per_window: 10_000,
        window_duration_ms: 600_000,
        concurrent_requests: 4,
    },
    sharepoint_onedrive: FileLimits {
        tiers: &[tier(0, 1), tier(1_001, 2), tier(5_001, 3), tier(15_001, 4), tier(50_001, 5)],
        read_cost: 1,
        listing_cost: 2,
        write_cost: 2,
        permission_cost: 5,
        gigabytes_per_hour: 400,
    },
    identity: IdentityLimits {
        tiers: &[
            IdentityTier { from_users: 0, resource_units_per_window: 3_500 },
            IdentityTier { from_users: 50, resource_units_per_window: 5_000 },
            IdentityTier { from_users: 501, resource_units_per_window: 8_000 },
        ],
        window_duration_ms: 10_000,
        read_cost: 1,
    },
};

/// Each tier is a multiple of the first.
const fn tier(from_licenses: u32, multiple: u32) -> FileTier {
    FileTier {
        from_licenses,
        resource_units_per_minute: 1_250 * multiple,
        resource_units_per_day: 1_200_000 * multiple,
        tenant_resource_units_per_5_minutes: 18_750 * multiple,
    }
}

/// The limits of each pool, under the name that it has in a [`GraphCost`](crate::GraphCost).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct GraphServiceLimits {
    /// Each mailbox, with its calendars and contacts.
    pub outlook: MailboxLimits,
    /// Drives and sites.
    pub sharepoint_onedrive: FileLimits,
    /// The directory of users.
    pub identity: IdentityLimits,
}

/// The limits of one application on one mailbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct MailboxLimits {
    /// Requests of any kind.
    pub requests_per_window: u32,
    /// The length of the window.
    pub window_duration_ms: u64,
    /// Requests under way at once.
    pub concurrent_requests: u32,
}

/// The limits of one application on all of a tenant's drives and sites together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileLimits {
    /// The budgets, smallest first.
    pub tiers: &'static [FileTier],
    /// Units for reading one item, or a page of changes by its link.
    pub read_cost: u32,
    /// Units for a page of a list.
    pub listing_cost: u32,
    /// Units for making, changing or uploading something.
    pub write_cost: u32,
    /// Units for a request about sharing.
    pub permission_cost: u32,
    /// Content, in each direction.
    pub gigabytes_per_hour: u32,
}

impl FileLimits {
    /// Returns the budget of a tenant that has this many licences.
    pub fn tier_for(&self, licenses: u32) -> FileTier {
        *self.tiers.iter().rfind(|tier| tier.from_licenses <= licenses).unwrap_or(&self.tiers[0])
    }
}

/// The file budget of tenants of one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileTier {
    /// The fewest licences that a tenant in this tier has.
    pub from_licenses: u32,
    /// For one application.
    pub resource_units_per_minute: u32,
    /// For one application.
    pub resource_units_per_day: u32,
    /// For all of the tenant's applications together.
    pub tenant_resource_units_per_5_minutes: u32,
}

/// The limits of one application on a tenant's directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct IdentityLimits {
    /// The budgets, smallest first.
    pub tiers: &'static [IdentityTier],
    /// The length of the window.
    pub window_duration_ms: u64,
    /// Units for a read that selects its fields, as all of svc's do.
    pub read_cost: u32,
}

/// The directory budget of tenants of one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct IdentityTier {
    /// The fewest users that a tenant in this tier has.
    pub from_users: u32,
    /// For one application.
    pub resource_units_per_window: u32,
}
