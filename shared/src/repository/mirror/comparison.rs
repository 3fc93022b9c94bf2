//! Compares what two stores keep beside an owner's snapshots, and changes nothing.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Mirror;
use crate::error::Result;
use crate::format::Incidents;
use crate::util::in_parallel;

impl Mirror {
    /// Returns whether the target has neither a gap nor a damage mark.
    pub async fn is_target_sound(&self) -> Result<bool> {
        let target = &self.target;
        let has_no_gap =
            async { Ok(target.store.list_own(&target.layout.gaps(), None, 1).await?.is_empty()) };
        let has_no_mark = async { Ok(!target.has_damage().await?) };
        self.all_hold(vec![has_no_gap.boxed(), has_no_mark.boxed()]).await
    }

    /// Returns whether the target is sound, is unlocked, and has the source's names and incidents,
    /// and neither store has ever erased the owner.
    pub async fn is_target_in_order(&self) -> Result<bool> {
        let Self { source, target } = self;
        let is_unlocked = async {
            let lease = target.read_lease().await?;
            Ok(lease.damage.is_none() && lease.body.is_none_or(|lease| lease.holder.is_none()))
        };
        let has_names = async {
            let names = source.names().await?;
            Ok(names.is_none() || names == target.names().await?)
        };
        let has_incidents = async {
            let incidents = source.incidents().await?;
            if incidents.all().is_empty() {
                return Ok(true);
            }
            // The record itself, since the cursor's copy would hide that it is damaged.
            let theirs = target.read::<Incidents>(&target.layout.incidents()).await?;
            Ok(theirs.is_some_and(|(theirs, _)| theirs == incidents))
        };
        let mut checks = vec![
            self.is_target_sound().boxed(),
            is_unlocked.boxed(),
            has_names.boxed(),
            has_incidents.boxed(),
        ];
        for repository in [source, target] {
            let was_never_erased =
                async move { Ok(repository.erasure_history().await?.last_erased_at().is_none()) };
            checks.push(was_never_erased.boxed());
        }
        self.all_hold(checks).await
    }

    async fn all_hold(&self, checks: Vec<BoxFuture<'_, Result<bool>>>) -> Result<bool> {
        Ok(!in_parallel(self.target.width, checks).await?.contains(&false))
    }
}
