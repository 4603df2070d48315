//! Groups like devices into pools, and names each pool.

use indexmap::IndexSet;
use rlit_base::units::Bytes;
use rlit_device::Device;
use std::sync::Arc;

type Pool = Vec<Arc<Device>>;

/// Whether a test can run on either device. Sizes may differ by 1%, as those of a card's memory partitions do.
fn are_alike(a: &Device, b: &Device) -> bool {
    let same_size = match (a.nominal_size(), b.nominal_size()) {
        (Some(Bytes(a)), Some(Bytes(b))) => a.abs_diff(b) <= a.max(b) / 100,
        // With no size to go by, the name must tell unlike devices apart.
        (None, None) => a.name == b.name,
        _ => false,
    };
    same_size && (&a.arch, a.kind, a.warp_size) == (&b.arch, b.kind, b.warp_size)
}

/// The pools, each named by its arch and as little more as tells it from the others.
pub fn pools(devices: &[Arc<Device>]) -> Vec<(String, Pool)> {
    let mut pools: Vec<Pool> = Vec::new();
    for device in devices {
        match pools.iter_mut().find(|pool| pool.iter().all(|other| are_alike(device, other))) {
            Some(pool) => pool.push(device.clone()),
            None => pools.push(vec![device.clone()]),
        }
    }
    let suffixes: [fn(&Device) -> String; 4] = [
        |_| String::new(),
        |device| format!("-{}", device.kind.name()),
        |device| format!("-{}", device.nominal_size().unwrap_or_default()).replace(' ', ""),
        |device| format!("-{}", device.index),
    ];
    let name = |first: &Device| {
        let same_arch: Vec<_> = pools.iter().map(|pool| &pool[0]).filter(|other| other.arch == first.arch).collect();
        let tells_apart = |suffix: &&fn(&Device) -> String| {
            same_arch.iter().map(|other| suffix(other)).collect::<IndexSet<_>>().len() == same_arch.len()
        };
        format!("{}{}", first.arch, suffixes.iter().find(tells_apart).map(|suffix| suffix(first)).unwrap_or_default())
    };
    pools.iter().map(|pool| (name(&pool[0]), pool.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const G: u64 = 1 << 30;

    fn names(sizes: &[u64], change: impl Fn(&mut Device)) -> Vec<String> {
        let mut devices: Vec<_> = (0..).zip(sizes).map(|(index, &size)| Device::sample(index, Bytes(size))).collect();
        change(&mut devices[0]);
        let devices: Vec<_> = devices.into_iter().map(Arc::new).collect();
        pools(&devices).iter().map(|(name, pool)| format!("{name}*{}", pool.len())).collect()
    }

    #[test]
    fn unlike_cards_of_one_arch_get_the_shortest_distinct_names() {
        assert_eq!(names(&[8 * G, 8 * G], |_| ()), ["gfx90a*2"]);
        assert_eq!(names(&[8 * G, 16 * G, 8 * G], |_| ()), ["gfx90a-8GiB*2", "gfx90a-16GiB*1"]);
        assert_eq!(names(&[8 * G, 8 * G], |device| device.warp_size = Some(32)), ["gfx90a-0*1", "gfx90a-1*1"]);
    }

    #[test]
    fn no_two_cards_of_a_pool_differ_by_more_than_a_hundredth() {
        assert_eq!(names(&[100 * G, 99 * G], |_| ()), ["gfx90a*2"]);
        assert_eq!(names(&[100 * G, 99 * G, 101 * G], |_| ()), ["gfx90a-100GiB*2", "gfx90a-101GiB*1"]);
    }
}
