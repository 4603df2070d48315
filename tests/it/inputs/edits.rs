//! After any edit, a run with the cache gives the verdicts of a run without it.
//!
//! `RLIT_TEST_EDITS` sets the number of edits, and `RLIT_TEST_SEED` the seed.

use super::{CACHE, Run, sh};
use crate::support::Dir;
use crate::support::fake_hip::FakeHip;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

const CONFIG: &str = "excludes = ['in']\n[backends.hip]";

/// Each test passes while what it uses is good. `%in` is the folder of inputs.
const TESTS: [(&str, &str); 16] = [
    ("header.test", "RUN: cc -E -P -I%in/first -I%in/second %in/source.h | not grep evil"),
    ("compiled.test", "RUN: cc -I%in/first -I%in/second %in/program.c -o %t && %t"),
    ("library.test", "RUN: env LD_LIBRARY_PATH=%in/lib1:%in/lib2 %in/linked"),
    ("data.test", "RUN: FileCheck %in/check.txt < %in/data.txt"),
    ("copied.test", "RUN: rm -rf %t && cp -r %in/folder %t && not grep -r evil %t"),
    ("glob.test", "RUN: cat %in/folder/*.txt | not grep evil"),
    ("names.test", "RUN: ls %in/folder | not grep c.txt"),
    ("link.test", "RUN: grep good %in/link/a.txt"),
    ("tool.test", "RUN: tool | grep good"),
    ("script.test", "RUN: sh -c 'cd %in/folder; tool | diff - ../data.txt'"),
    ("absent.test", "RUN: test ! -e %in/first/lib/value.h"),
    ("variable.test", "RUN: sh -c 'test $WORD = good'"),
    ("passed.test", "RUN: sh -c 'test $PASSED = good'"),
    ("sub/config.test", "RUN: test %word = good"),
    ("bash/external.test", "RUN: cat %in/data.txt $(ls %in/folder/a.txt) | FileCheck %in/check.txt"),
    ("device.test", "RUN: %{run} grep -q 8589934592 %in/../../fake-hip/cards"),
];

/// The files that edits change. `WORD` becomes `good` or `evil`, which have the same length.
const FILES: [(&str, &str); 16] = [
    ("in/source.h", "#include <lib/value.h>\nVALUE WORD\n"),
    ("in/program.c", "#include <lib/value.h>\nint main(void) { return *VALUE != 'g' || *\"WORD\" != 'g'; }\n"),
    ("in/first/lib/value.h", "#define VALUE \"WORD\"\n"),
    ("in/second/lib/value.h", "#define VALUE \"WORD\"\n"),
    ("in/data.txt", "WORD\n"),
    ("in/check.txt", "CHECK: WORD\n"),
    ("in/folder/a.txt", "WORD\n"),
    ("in/folder/c.txt", "WORD\n"),
    ("in/folder/deep/b.txt", "WORD\n"),
    ("in/other/a.txt", "WORD\n"),
    ("in/bin1/tool", "#!/bin/sh\necho WORD\n"),
    ("in/bin2/tool", "#!/bin/sh\necho WORD\n"),
    ("in/lib1/libword.so", ""),
    ("in/lib2/libword.so", ""),
    ("own.test", "RUN: echo WORD | FileCheck %s\nCHECK: {{g}}ood\n"),
    ("sub/lit.local.cfg.toml", "[substitutions]\n'%word' = 'WORD'\n"),
];

struct World {
    dir: Dir,
    random: fastrand::Rng,
    /// The value of a variable that rlit is started with.
    passed: &'static str,
    card: &'static str,
}

impl World {
    fn new(seed: u64) -> World {
        let dir = Dir::new();
        for (name, text) in TESTS {
            dir.write(name, text.replace("%in", &dir.path("in").to_string_lossy()));
        }
        dir.write("bash/lit.local.cfg.toml", "shell = 'external'");
        dir.write("../word.c", "int word(void) { return WORD; }")
            .write("../main.c", "int word(void);\nint main(void) { return word(); }");
        sh(
            &dir,
            "mkdir in; ln -s folder in/link; cd ..\n\
             cc -shared -fPIC -DWORD=1 word.c -o evil.so; cc -shared -fPIC -DWORD=0 word.c -o good.so\n\
             cp good.so libword.so; cc main.c -L. -lword -o work/in/linked",
        );
        let mut world = World { dir, random: fastrand::Rng::with_seed(seed), passed: "good", card: "gfx90a:8G" };
        world.write_config("good");
        (0..FILES.len()).for_each(|file| world.write_file(file, "good"));
        world
    }

    fn write_config(&self, word: &str) {
        let path = format!("{0}/bin1:{0}/bin2:/usr/bin:/bin", self.dir.path("in").display());
        let env = format!("[env]\nWORD = '{word}'\nPASSED = '${{env:PASSED}}'\nPATH = '{path}'");
        self.dir.write("lit.cfg.toml", format!("{}{CONFIG}\n{env}", crate::support::CONFIG));
    }

    /// Writes the file in place or replaces it, and may give it its old time back.
    fn write_file(&mut self, file: usize, word: &str) {
        let (name, text) = FILES[file];
        let path = self.dir.path(name);
        let old_time = fs::metadata(&path).and_then(|old| old.modified()).ok().filter(|_| self.random.bool());
        if self.random.bool() {
            let _ = fs::remove_file(&path);
        }
        // A child writes it, so that no fork of this process holds a tool open for writing when it is run.
        self.dir.write("../draft", text.replace("WORD", word));
        let source = if name.ends_with(".so") { format!("../{word}.so") } else { "../draft".to_owned() };
        sh(&self.dir, &format!("mkdir -p $(dirname {name}); cat {source} > {name}; chmod +x {name}"));
        if let Some(time) = old_time {
            fs::File::open(&path).unwrap().set_modified(time).unwrap();
        }
    }

    /// Makes one edit, and describes it.
    fn edit(&mut self) -> String {
        let is_good = self.random.u8(..4) > 0;
        let word = if is_good { "good" } else { "evil" };
        let file = self.random.usize(..FILES.len());
        let path = self.dir.path(FILES[file].0);
        let kind = match self.random.u8(..20) {
            0..3 => fs::remove_file(&path).map_or("nothing", |()| "removed"),
            3 => fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).map_or("nothing", |()| "chmod"),
            4 => {
                let folder = self.random.choice(["first/lib", "first", "folder/deep", "bin1", "lib1"]).unwrap();
                fs::remove_dir_all(self.dir.path("in").join(folder)).map_or("nothing", |()| folder)
            }
            5 => {
                fs::remove_file(self.dir.path("in/link")).unwrap();
                symlink(self.random.choice(["folder", "other", "nowhere"]).unwrap(), self.dir.path("in/link")).unwrap();
                "link"
            }
            6 => {
                self.write_config(word);
                "config"
            }
            7 => {
                self.passed = word;
                "variable"
            }
            8 => {
                self.card =
                    if is_good { "gfx90a:8G" } else { self.random.choice(["gfx90a:4G", "gfx1100:8G"]).unwrap() };
                "device"
            }
            9 => fs::remove_dir_all(self.dir.path("Output")).map_or("nothing", |()| "Output"),
            _ => {
                self.write_file(file, word);
                "wrote"
            }
        };
        format!("{kind} ({}, {word})", FILES[file].0)
    }
}

#[needs("cc")]
#[test]
fn random_edits_never_change_a_verdict() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (edits, seed) = (setting("RLIT_TEST_EDITS", 25), setting("RLIT_TEST_SEED", 1));
    let mut world = World::new(seed);
    let (mut passes, mut cached, mut failures) = (0, 0, 0);
    for number in 0..=edits {
        let edit = if number == 0 { "none".to_owned() } else { world.edit() };
        let hip = FakeHip::new(&world.dir, &[world.card]);
        let run = |args: &[&str]| {
            let mut command = hip.command(args);
            command.env("PASSED", world.passed);
            Run::of(command)
        };
        let (with, without) = (run(&[CACHE, "."]), run(&["."]));
        assert_eq!(with.codes, without.codes, "seed {seed}, edit {number}: {edit}\n{}", with.answer.text());
        let count = |code: &str| with.codes.values().filter(|it| *it == code).count();
        assert!(number > 0 || count("FAIL") == 2, "{}", with.answer.text());
        (passes, cached, failures) = (passes + count("PASS"), cached + with.cached.len(), failures + count("FAIL"));
    }
    eprintln!("{edits} edits: {passes} passes, {cached} of them cached, and {failures} failures");
    assert!(cached * 2 > passes, "only {cached} of {passes} passes came from the cache");
}
