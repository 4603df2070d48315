use super::{KERNEL, hip_suite, words};
use crate::support::Dir;
use crate::support::fake_hip::FakeHip;
use serde_json::json;

#[test]
fn each_kind_of_change_is_listed_and_nothing_else() {
    let dir = Dir::new();
    let changes = [
        ("broke", ("PASS", 1.0), ("FAIL", 9.0)),
        ("added", ("", 0.0), ("TIMEOUT", 1.0)),
        ("still-broken", ("FAIL", 1.0), ("FAIL", 1.0)),
        ("mended", ("FAIL", 1.0), ("PASS", 9.0)),
        ("hidden", ("FAIL", 1.0), ("UNSUPPORTED", 0.0)),
        ("still-off", ("UNSUPPORTED", 0.0), ("UNSUPPORTED", 0.0)),
        ("slow", ("PASS", 1.0), ("PASS", 2.0)),
        ("brief", ("PASS", 0.01), ("PASS", 0.1)),
        ("long", ("PASS", 100.0), ("PASS", 110.0)),
        ("deleted", ("PASS", 1.0), ("", 0.0)),
    ];
    for (file, later) in [("old.json", false), ("new.json", true)] {
        let tests = Vec::from_iter(changes.iter().filter_map(|(name, old, new)| {
            let (code, elapsed) = if later { new } else { old };
            let test = json!({"name": format!("s :: {name}"), "code": code, "elapsed": elapsed, "output": "why"});
            (!code.is_empty()).then_some(test)
        }));
        dir.write(file, json!({"tests": tests}).to_string());
    }
    let answer = dir.rlit(&words("--merge new.json --compare old.json"));
    assert_eq!(
        answer.exits(1).stdout.split_once("Compared with old.json:\n").unwrap().1,
        "
New failures (2):
  s :: added: absent -> TIMEOUT
  s :: broke: PASS -> FAIL

Fixed (1):
  s :: mended: FAIL -> PASS

New skips (1):
  s :: hidden: FAIL -> UNSUPPORTED (why)

Slowdowns (1):
  s :: slow: 1.00s -> 2.00s

Not in this run (1):
  s :: deleted
"
    );
    dir.rlit(&words("--compare new.json new.json")).says("no change");
}

#[test]
fn a_lost_card_shows_as_new_skips_though_the_file_is_overwritten() {
    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.rlit(&words("suite -o last.json")).exits(0);
    hip.rlit(&words("suite --device none -o last.json --compare last.json"))
        .exits(0)
        .says("New skips (1):\n  s :: a.hip [hip:none]: PASS -> UNSUPPORTED")
        .never_says("Not in this run");
}
