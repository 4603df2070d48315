//! rlit and the fake runtime against AMD's own libraries, which see cards through a stand-in for the kernel driver.

/// Makes two tests of each function, one for each release of ROCm.
macro_rules! for_each_release {
    ($($name:ident $(needs $tool:tt)?),* $(,)?) => {$(
        mod $name {
            use crate::support::real_hip::Rocm;

            #[needs("hip-5.2", "libdrm-headers" $(, $tool)?)]
            #[test]
            fn rocm_5_2() {
                super::$name(Rocm::V5_2)
            }

            #[needs("hip-6.3", "libdrm-headers" $(, $tool)?)]
            #[test]
            fn rocm_6_3() {
                super::$name(Rocm::V6_3)
            }
        }
    )*};
}

mod fake;
mod inventory;
mod pinning;

use crate::support::Answer;

const GIB: u64 = 1 << 30;

/// Four unlike cards, on buses 3 to 6. The last has no UUID, like many Radeon cards.
const FOUR: [&str; 4] =
    ["gfx90a:64G:vram=64G", "gfx1030:16G:vram=16G", "gfx908:32G:vram=32G", "gfx1031:12G:vram=12G:anonymous:bus=6"];

/// Two partitions of one card, with one UUID. HIP 5.2 gives them one address too.
const PARTITIONS: [&str; 2] = ["gfx90a:24G:bus=3:function=0:uuid=0", "gfx90a:16G:bus=3:function=1:uuid=0"];

/// The variables of a text such as `ROCR=1;HSA_XNACK=1`, in which the three lists of cards go by their first words.
fn variables(text: &str) -> Vec<(String, &str)> {
    let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| (name.to_owned() + if name.contains('_') { "" } else { "_VISIBLE_DEVICES" }, value))
        .collect()
}

/// The value of a field on each line that `see` printed for a card.
fn seen(text: &str, field: &str) -> Vec<String> {
    let value = |line: &str| Some(line.split_once(&format!(" {field}="))?.1.split([' ', ',']).next()?.to_owned());
    text.lines().filter_map(value).collect()
}

/// The sizes in GiB of the cards that `see` listed. No two cards of a machine here have one size.
fn sizes(text: &str) -> Vec<u64> {
    seen(text, "total").iter().map(|bytes| bytes.parse::<u64>().unwrap() / GIB).collect()
}

fn verdicts(answer: &Answer) -> Vec<String> {
    answer.verdicts().into_iter().map(|(name, code)| format!("{name} {code}")).collect()
}
