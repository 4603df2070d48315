//! What tasks share of the host: memory, cores, groups and locks.

use crate::format::Instance;
use crate::plan::{Cores, Host};
use indexmap::IndexMap;
use rlit_base::units::Bytes;
use rlit_schedule::{HostDemand, ResourceId};

#[derive(PartialEq, Eq, Hash)]
pub enum Resource<'a> {
    HostMemory,
    Cores,
    Group(&'a str),
    Lock(&'a str),
    /// The places that the entries of CTest trees may take.
    ParallelLevel,
    /// The workers of the crew at this address.
    Crew(usize),
    /// The device memory that the test which started this rlit has reserved.
    OuterLease,
    /// The tests that keep a process while they wait for a card, such as a Python worker.
    WaitingProcesses,
}

/// The resources that some task asks for, each with its capacity.
#[derive(Default)]
pub struct Resources<'a>(IndexMap<Resource<'a>, u64>);

impl<'a> Resources<'a> {
    /// By [`ResourceId`].
    pub fn into_capacities(self) -> Vec<u64> {
        self.0.into_values().collect()
    }

    pub fn id(&mut self, resource: Resource<'a>, capacity: u64) -> ResourceId {
        let entry = self.0.entry(resource);
        let id = ResourceId(entry.index());
        entry.or_insert(capacity.max(1));
        id
    }

    pub fn demand_of(&mut self, instance: &'a Instance) -> HostDemand {
        let mut host = HostDemand::default();
        if let Some(group) = &instance.test.group {
            host.shares.push((self.id(Resource::Group(&group.name), group.size.into()), 1));
        }
        let Some(need) = instance.job().and_then(|job| job.need.as_deref()) else { return host };
        if need.host_memory > Bytes::ZERO {
            host.shares.push((self.id(Resource::HostMemory, Host::get().available_memory.0), need.host_memory.0));
        }
        host.cores = match need.cores {
            Cores::One => 1,
            Cores::All => usize::MAX,
            Cores::Several(cores) => {
                host.shares.push((self.id(Resource::Cores, Host::get().cores.into()), cores.into()));
                cores as usize
            }
        };
        host.shares
            .extend(need.locks.iter().map(|lock| (self.id(Resource::Lock(&lock.name), lock.capacity), lock.amount)));
        host
    }
}
