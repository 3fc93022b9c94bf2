//! The days on which someone wants files back.

use svc_shared::internals::clock::Clock;
use svc_shared::{Conflict, SharingMode};

use super::{MAX_TRIES, Year};
use crate::simulation::calendar::Point;

impl Year {
    pub(super) async fn restore(&mut self) {
        let moment = self.promised_moment(|_| true).await;
        self.draw_sharing();
        self.run(async |simulation, job_id| simulation.restore(job_id, &moment).await).await;
    }

    pub(super) async fn restore_in_place(&mut self) {
        let moment = self.promised_moment(|point| !point.has_gaps).await;
        self.edit(5);
        self.simulation.model().trim_some_history();
        self.draw_sharing();
        if self.rng.bool() {
            self.simulation.model().swap_kind();
        }
        let conflict = self.rng.choice([Conflict::Rename, Conflict::Replace]).unwrap();
        self.run(async |simulation, job_id| simulation.restore_in_place(job_id, &moment, conflict))
            .await;
    }

    /// The version that is wanted may have come and gone between two backups.
    pub(super) async fn restore_version(&mut self) {
        let path = self.simulation.model().save();
        self.simulation.model().write(&path, format!("saved over before job {}", self.jobs).into());
        for _ in 0..MAX_TRIES {
            self.back_up().await;
            // After faults, a history job may have left the file to the next backup.
            if self.simulation.audit().has_history_of(&path).await {
                break;
            }
            self.rest().await;
        }
        let versions = self.simulation.drive.versions(&path).unwrap();
        let version = self.rng.choice(&versions[1..]).unwrap();
        let in_place = self.rng.bool();
        self.draw_sharing();
        self.run(async |simulation, job_id| {
            simulation.restore_version(job_id, &path, version, in_place)
        })
        .await;
    }

    pub(super) async fn rollback(&mut self) {
        let moment = self.promised_moment(|point| !point.has_gaps && !point.is_scoped).await;
        self.edit(8);
        self.simulation.model().trim_some_history();
        self.draw_sharing();
        self.roll_back_to(&moment).await;
    }

    /// Until it is complete.
    pub(super) async fn roll_back_to(&mut self, snapshot: &str) {
        for tries in 0..MAX_TRIES + 2 {
            if tries == 2 {
                // What is held back every time only comes back on request.
                self.simulation.sharing = SharingMode::Inherit;
            }
            let job =
                self.run(async |simulation, job_id| simulation.roll_back(job_id, snapshot)).await;
            self.rest().await;
            self.simulation.discard_set_aside();
            if job.exit_code == Some(0) {
                self.simulation.sharing = SharingMode::Safe;
                return;
            }
        }
        panic!("no rollback to {snapshot} is complete");
    }

    /// Changes who can read some items since their backup, and draws what the next jobs ask for.
    fn draw_sharing(&mut self) {
        for _ in 0..self.rng.u8(..3) {
            self.simulation.model().share_some_item();
        }
        let wants_grants = self.rng.u8(..4) == 0;
        self.simulation.sharing =
            if wants_grants { SharingMode::Restore } else { SharingMode::Safe };
    }

    /// What to give `--at`. If the policy covers no moment that will do, a backup makes one.
    async fn promised_moment(&mut self, will_do: impl Fn(&Point) -> bool) -> String {
        loop {
            let mut promises =
                self.simulation.audit().calendar.promises(self.simulation.clock.now());
            promises.retain(|(_, point)| will_do(point));
            if let Some((moment, _)) = self.rng.choice(promises) {
                return moment.to_string();
            }
            self.simulation.model().save();
            self.back_up().await;
        }
    }
}
