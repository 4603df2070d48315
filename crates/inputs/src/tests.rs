//! The recorder on real programs, and the store on real files.

use super::*;
use rlit_base::units::Bytes;
use rlit_os::{self as os, Env};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

struct Folder {
    root: PathBuf,
    _guard: tempfile::TempDir,
}

impl Folder {
    /// A new folder in which `setup` has run.
    fn after(setup: &str) -> Folder {
        let guard = tempfile::tempdir().unwrap();
        let folder = Folder { root: guard.path().canonicalize().unwrap().join("work"), _guard: guard };
        fs::create_dir(&folder.root).unwrap();
        folder.sh(setup);
        folder
    }

    fn sh(&self, script: &str) {
        let (argv, env) = (["sh", "-ec", script].map(OsString::from), std::env::vars_os().collect());
        let ran = os::run_with_limit(&argv, &env, Some(&self.root), Duration::from_secs(600), 9999).unwrap();
        assert_eq!(ran.status, 0, "{script}: {}", String::from_utf8_lossy(&ran.stderr));
    }

    /// The scratch files of the script are `t.*`.
    fn record(&self, script: &str) -> Record {
        let recorder = Recorder::new(Scope::new(Some(&self.root.join("t")), None, &Env::new()));
        recorder.observe(|| self.sh(script));
        recorder.finish()
    }

    fn roots(&self) -> Roots {
        Roots::new(&self.root, &self.root)
    }

    fn change(&self, record: &Record) -> Option<String> {
        let change = record.first_change(&self.roots(), &self.roots())?;
        Some(change.to_string().replace(&format!("{}/", self.root.display()), ""))
    }

    fn key(&self, name: &str, command: &str) -> Key {
        let mut settings = Settings::default();
        settings.add("the command", command.as_bytes());
        Key { name: name.to_owned(), settings, roots: self.roots(), temporary: None }
    }
}

#[test]
fn every_way_to_depend_on_a_file_is_seen() {
    const SETUP: &str = "mkdir d e; echo 1 > d/a; echo 1 > e/a; ln -s d l; cp /bin/sh mysh; \
                         printf '#!./mysh\\n' > script; chmod +x script";
    for (script, edit, change) in [
        ("cat d/a", "echo 2 > d/a", "d/a changed"),
        ("cd e; cat ../d/a", "rm -r e", "e is gone"),
        ("cat l/a", "ln -sfn e l", "l changed"),
        ("cat l/a", "echo 2 > d/a", "d/a changed"),
        ("cat /proc/self/cwd/d/a", "echo 2 > d/a", "d/a changed"),
        ("test -s d/a", "echo 2 > d/a", "d/a changed"),
        ("test ! -e x/y/z", "mkdir x", "x is new"),
        ("echo d/*", "touch d/b", "the list of files in d changed"),
        ("./script", "chmod -x script", "script changed"),
        ("./script", "echo >> mysh", "mysh changed"),
        ("ln -f d/a t.a; cat t.a", "rm d/a; echo 2 > d/a", "d/a changed"),
        ("ln -sf d/a t.a; cat t.a", "echo 2 > d/a", "d/a changed"),
        ("rmdir d || cat d/a", "echo 2 > d/a", "d/a changed"),
        ("unlink d || cat d/a", "echo 2 > d/a", "d/a changed"),
        ("mv x d/a || cat d/a", "echo 2 > d/a", "d/a changed"),
        ("echo 1 > made", "rm made", "made is gone"),
    ] {
        let folder = Folder::after(SETUP);
        let record = folder.record(script);
        assert_eq!((&record.doubt, folder.change(&record)), (&None, None), "{script}");
        folder.sh(edit);
        assert_eq!(folder.change(&record).as_deref(), Some(change), "{script}");
    }
}

#[test]
fn a_tests_own_files_and_the_times_of_inputs_do_not_count() {
    let script = "rm -rf t.d; mkdir -p t.d/e t.kept; cp a t.d/e/b; mv t.d/e t.d/f; ls -R t.d > t.list; cat t.list t.d/f/b; \
                  cp a t.kept/a; rm -f t.log; echo >> t.log; f=$(mktemp); echo > $f; cat $f; rm $f; echo > /dev/stdout";
    let folder = Folder::after("echo 1 > a");
    for record in [folder.record(script), folder.record(script)] {
        assert_eq!((&record.doubt, folder.change(&record)), (&None, None));
        folder.sh("rm -rf t.*; cp a b; mv b a");
        assert_eq!(folder.change(&record), None);
    }
}

#[test]
fn what_a_test_leaves_for_its_next_run_counts() {
    for script in ["echo >> t.log", "cat t.a || echo > t.a", "/bin/test -e t.a || touch t.a", "test -e a || touch a"] {
        let folder = Folder::after("");
        assert!(folder.change(&folder.record(script)).is_some_and(|it| it.ends_with("is new")), "{script}");
    }
    let folder = Folder::after("echo 1 > n");
    assert_eq!(folder.change(&folder.record("sed -i s/1/2/ n")).as_deref(), Some("n changed"));
}

#[test]
fn what_cannot_be_followed_puts_the_record_in_doubt() {
    let folder = Folder::after("mkfifo pipe; mkdir d; echo 1 > a");
    assert!(folder.record(": <> pipe").doubt.unwrap().starts_with("talked to another program"));
    assert_eq!(folder.record("mkfifo t.pipe; : <> t.pipe").doubt, None);
    assert!(folder.record("mv d e").doubt.unwrap().starts_with("moved the folder"));

    let recorder = Recorder::new(Scope::default());
    recorder.observe(|| drop(std::net::UdpSocket::bind("127.0.0.1:0")));
    assert_eq!(recorder.finish().doubt.unwrap(), "opened a network socket");

    let recorder = Recorder::new(Scope::default());
    recorder.observe(|| fs::read(folder.root.join("a")).unwrap());
    folder.sh("echo 2 > a");
    assert!(recorder.finish().doubt.unwrap().ends_with("/a, which changed meanwhile"));
}

#[test]
fn a_moved_checkout_is_checked_at_its_new_place_even_outside_its_roots() {
    let folder = Folder::after("mkdir -p old/suite; echo 1 > old/header");
    let record = folder.record("cd old/suite; cat $(realpath ../header)");
    let roots = |name: &str| Roots::new(&folder.root.join(name), &folder.root.join(name));
    let change = || record.first_change(&roots("old/suite"), &roots("new/suite")).map(|change| change.path);
    folder.sh("cp -r old new");
    assert_eq!(change(), None);
    folder.sh("echo 2 > new/header");
    assert_eq!(change(), Some(folder.root.join("new/header")));
    folder.sh("cp old/header new; rm -r old");
    assert_eq!(change(), None);
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

#[test]
fn the_store_keeps_several_passes_and_any_damage_is_a_miss() {
    let folder = Folder::after("echo 1 > a");
    let store = Store::new(&folder.root.join("cache"));
    let record = Record { inputs: vec![Input::now(folder.root.join("a"))], ..Record::default() };
    let record = Pass { record, cases: None };
    for command in ["one", "two"] {
        store.add(&folder.key("t", command), record.clone()).unwrap();
    }
    assert_eq!(store.find(&folder.key("t", "one")), Ok(record.clone()));
    assert_eq!(store.find(&folder.key("t", "three")).unwrap_err(), "the command changed");

    let [entry] = &files_in(&folder.root.join("cache"))[..] else { panic!("not one entry") };
    let whole = fs::read(entry).unwrap();
    // The first ten bytes are gzip's header, parts of which mean nothing.
    for at in 10..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &whole[..at]] {
            fs::write(entry, damaged).unwrap();
            assert!(store.find(&folder.key("t", "one")).ok().is_none_or(|found| found == record), "{at}");
        }
        assert!(store.find(&folder.key("t", "one")).is_err(), "{at}");
    }
}

#[test]
fn trimming_removes_the_entries_that_were_used_longest_ago() {
    let folder = Folder::after("");
    let store = Store::new(&folder.root.join("cache"));
    let keys = ["a", "b", "c"].map(|name| folder.key(name, ""));
    keys.iter().for_each(|key| store.add(key, Pass::default()).unwrap());
    let largest = files_in(&folder.root).iter().map(|file| file.metadata().unwrap().len()).max().unwrap();
    folder.sh("mkdir -p cache/v1/00; touch cache/v1/00/x.draft; find cache -type f | xargs touch -d 2020-01-01");
    store.take(&keys[1]).unwrap();
    store.trim(Bytes(largest));
    assert_eq!(keys.map(|key| store.find(&key).is_ok()), [false, true, false]);
    assert_eq!(files_in(&folder.root).len(), 1);
}

#[test]
fn stored_caches_still_open_and_only_the_present_version_gives_hits() {
    let folder = Folder::after("mkdir d; echo 1 > d/a; chmod 644 d/a; ln -s d l");
    let store = Store::new(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures"));
    let key = |name| Key { settings: Settings::default(), ..folder.key(name, "") };
    assert_eq!(
        store.find(&key("s :: a.test")).unwrap_err(),
        "its pass is from an earlier release, which observed less"
    );

    assert_eq!(store.find(&key("s :: b.test")).map(|pass| pass.record.inputs.len()), Ok(6));
    folder.sh("echo 2 > d/a");
    assert!(store.find(&key("s :: b.test")).unwrap_err().ends_with("d/a changed"));
}

#[test]
fn the_end_of_a_background_job_makes_no_call_of_a_shell_fail() {
    let folder = Folder::after("touch a");
    let script = "i=0; while [ $i -lt 600 ]; do true & test -f a; test -f a; i=$((i + 1)); done; wait";
    assert_eq!(folder.record(script).doubt, None);
}
