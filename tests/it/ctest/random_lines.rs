//! Makes random command lines and presets for ctest, with only what the given version of ctest has.

use fastrand::Rng;
use serde_json::{Value, json};

pub const NAMES: [&str; 10] = ["add", "add/large", "mul", "two words", "twin", "é$x", "start", "stop", "disk", "query"];

/// Older versions of ctest crash if `-F` finds an entry that the line does not select.
const SOUND_FAILOVER: (u32, u32) = (4, 5);
/// Older ones go on after an entry that could not start, despite `--stop-on-failure`.
const SOUND_STOP: (u32, u32) = (3, 29);
/// Older ones leave labels and the kind of a failure out of the JUnit file.
const JUNIT_FORM: (u32, u32) = (3, 28);

pub struct Maker {
    pub rng: Rng,
    pub version: (u32, u32),
    /// `--stop-on-failure` gives one answer only if the order is fixed.
    pub is_in_order: bool,
}

/// A command line, with the variables and files that it needs. Files are named from the source folder.
#[derive(Debug, Default)]
pub struct Line {
    pub args: Vec<String>,
    pub variables: Vec<(&'static str, &'static str)>,
    pub files: Vec<(&'static str, String)>,
    pub starts_in_tree: bool,
}

impl Maker {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.rng.usize(..count) == 0
    }

    fn names(&mut self) -> &'static str {
        self.pick(&[
            "add",
            "^add$",
            "u",
            "t",
            "^[a-m]",
            "twin|query",
            "s",
            "words$",
            "(q|m)u",
            "[^a-z]",
            ".",
            "nothing",
        ])
    }

    fn labels(&mut self) -> &'static str {
        self.pick(&["fast", "gpu", "^(slow|gpu)$", "s", ".", "below", "nothing"])
    }

    fn fixtures(&mut self) -> &'static str {
        self.pick(&["db", "disk", "d", ".*", "nothing"])
    }

    fn numbers(&mut self) -> &'static str {
        self.pick(&[
            "2,,3",
            "1,,2",
            ",,2",
            "3,7",
            "4",
            ",5",
            "0,0,0,2,9",
            "2,4,,8,10",
            "1,,1.5",
            "20,30",
            "numbers.txt",
        ])
    }

    fn listed(&mut self) -> String {
        let end = self.pick(&["\n", "\r\n"]);
        String::from_iter(
            NAMES.iter().chain(&["ad", ""]).filter(|_| self.rng.bool()).map(|name| format!("{name}{end}")),
        )
    }

    pub fn line(&mut self) -> Line {
        let (mut line, has_preset) = (Line::default(), self.one_in(2));
        self.is_in_order = self.rng.bool();
        line.files = vec![("build/listed.txt", self.listed()), ("build/unwanted.txt", self.listed())];
        let mut groups = self.flags(if has_preset { 4 } else { 1 }, has_preset);
        if has_preset {
            groups.push(self.presets(&mut line.files));
        } else if self.one_in(2) {
            groups.push(vec!["--test-dir".into(), self.pick(&["build", "./build/", "sub/../build"]).into()]);
        } else {
            line.starts_in_tree = true;
        }
        self.rng.shuffle(&mut groups);
        line.args = groups.concat();
        if self.version >= (4, 4) && self.one_in(8) {
            line.args.extend(["--", "-R", "two words", "@x"].map(String::from));
        }
        let variables = [
            ("CTEST_PARALLEL_LEVEL", if self.is_in_order { "1" } else { self.pick(&["3", "", "0"]) }),
            ("CTEST_OUTPUT_ON_FAILURE", self.pick(&["1", "OFF"])),
            ("CTEST_PROGRESS_OUTPUT", "1"),
            ("CTEST_NO_TESTS_ACTION", if self.version >= (3, 26) { self.pick(&["error", "ignore"]) } else { "" }),
            ("A", "outer a"),
            ("B", "outer b"),
        ];
        line.variables = variables.into_iter().filter(|_| self.one_in(4)).collect();
        line
    }

    /// Each flag with its value. A greater `rarity` gives fewer.
    fn flags(&mut self, rarity: usize, has_preset: bool) -> Vec<Vec<String>> {
        let (any, in_order) = ((3, 20), self.is_in_order);
        let only_if = |holds: bool| if holds { any } else { (99, 0) };
        let repeat = ["until-fail:3", "until-pass:2", "until-pass:3", "after-timeout:2", "until-fail:1"];
        let all = [
            (3, any, "-R --tests-regex", Some(self.names())),
            (4, any, "-E --exclude-regex", Some(self.names())),
            (6, any, "-L --label-regex", Some(self.labels())),
            (14, any, "-L", Some(self.labels())),
            (6, any, "-LE --label-exclude", Some(self.labels())),
            (14, any, "-LE", Some(self.labels())),
            (4, any, "-I --tests-information", Some(self.numbers())),
            (7, any, "-U --union", (self.version >= (3, 31) && self.version < (4, 5)).then_some("ON")),
            (8, any, "-FA --fixture-exclude-any", Some(self.fixtures())),
            (8, any, "-FS --fixture-exclude-setup", Some(self.fixtures())),
            (8, any, "-FC --fixture-exclude-cleanup", Some(self.fixtures())),
            (7, (3, 29), "--tests-from-file", Some("listed.txt")),
            (7, (3, 29), "--exclude-from-file", Some("unwanted.txt")),
            (8, any, "--rerun-failed", None),
            (14, SOUND_FAILOVER, "-F", None),
            (4, only_if(!has_preset), "--repeat", Some(self.pick(&repeat))),
            (5, only_if(in_order).max(SOUND_STOP), "--stop-on-failure", None),
            (3, only_if(!in_order), "-j --parallel", Some(self.pick(&["2", "4"]))),
            (9, only_if(!in_order).max((3, 29)), "-j --parallel", None),
            (6, only_if(!in_order), "--schedule-random", None),
            (20, (4, 1), "--schedule-random-seed", Some("7")),
            (6, any, "--no-tests=error --no-tests=ignore", None),
            (6, any, "-C --build-config", Some("Fast")),
            (6, any, "--resource-spec-file", Some("spec.json")),
            (6, any, "--timeout", Some(self.pick(&["900", "600.5", "0"]))),
            (12, any, "--test-load", Some("9999")),
            (12, any, "--interactive-debug-mode", Some(self.pick(&["0", "1"]))),
            (20, any, "--overwrite", Some("Site=elsewhere")),
            (3, any, "--output-on-failure -V --verbose -VV --extra-verbose --progress", None),
            (
                10,
                any,
                "--no-label-summary --no-subproject-summary --force-new-ctest-process --no-compress-output",
                None,
            ),
            (12, any, "--max-width -W", Some("120")),
            // The oldest ctest writes no log under a preset.
            (8, only_if(!has_preset || self.version > any), "-O --output-log", Some("logs/out.txt")),
            (2, JUNIT_FORM, "--output-junit", Some(self.pick(&["junit.xml", "reports/junit.xml"]))),
            (5, any, "--test-output-size-passed", Some(self.pick(&["0", "5", "13"]))),
            (5, any, "--test-output-size-failed", Some(self.pick(&["0", "6", "14"]))),
            (4, (3, 24), "--test-output-truncation", Some(self.pick(&["head", "middle", "tail"]))),
            (6, any, "-N --show-only --show-only=human --show-only=json-v1 --print-labels", None),
        ];
        let mut groups = Vec::new();
        for (one_in, since, spellings, value) in all {
            if self.version >= since && self.one_in(one_in * rarity) {
                let flag = self.pick(&Vec::from_iter(spellings.split(' ')));
                groups.push(match value {
                    Some(value) if self.version >= (3, 31) && self.one_in(5) => vec![format!("{flag}={value}")],
                    _ => [flag].into_iter().chain(value).map(String::from).collect(),
                });
            }
        }
        groups
    }

    /// Adds the files of some presets, and returns the flags that use one.
    fn presets(&mut self, files: &mut Vec<(&'static str, String)>) -> Vec<String> {
        let versions = [((4, 4), 12), ((3, 30), 9), ((3, 25), 6), ((3, 20), 2)];
        let formats = Vec::from_iter(versions.iter().filter(|it| self.version >= it.0).map(|it| it.1));
        let format = self.pick(&formats);
        let binary_dir =
            self.pick(&["build", "${sourceDir}/${presetName}", "${sourceParentDir}/${sourceDirName}/$env{DIR}"]);
        let mut environment = self.environment(format);
        environment["DIR"] = "build".into();
        let configure = json!([
            {"name": "tools", "hidden": true, "generator": "Ninja", "binaryDir": binary_dir, "environment": environment},
            {"name": "build", "inherits": "tools", "environment": self.environment(format)},
        ]);
        let (mut first, mut second) = (self.preset("first", format), self.preset("second", format));
        let (mut main, mut mine) = (self.preset("main", format), self.preset("mine", format));
        (first["hidden"], second["hidden"]) = (true.into(), true.into());
        first["configurePreset"] = "build".into();
        main["inherits"] = json!(self.pick(&[["first", "second"], ["second", "first"]]));
        mine["inherits"] = "main".into();

        let mut root = json!({"version": format, "configurePresets": configure, "testPresets": [first, second, main]});
        let mut included = json!({"version": format});
        if format >= 4 && self.one_in(2) {
            included["configurePresets"] = root["configurePresets"].take();
            included["testPresets"] = Vec::from_iter(root["testPresets"].as_array_mut().unwrap().drain(..2)).into();
            root["configurePresets"] = json!([]);
            let name = if format >= 9 {
                self.pick(&["${sourceDir}/sub/more.json", "sub$penv{UNSET}/more.json"])
            } else {
                "sub/more.json"
            };
            root["include"] = json!([name]);
        }
        let user = json!({"version": format, "testPresets": [mine]});
        let named = [("CMakePresets.json", root), ("sub/more.json", included), ("CMakeUserPresets.json", user)];
        files.extend(named.map(|(name, content)| (name, content.to_string())));
        let name = self.pick(&["main", "main", "main", "main", "mine", "mine", "mine", "mine", "mine", "first"]);
        match self.version >= (4, 4) && self.one_in(8) {
            true => ["--presets-file", "CMakePresets.json", "--preset=main"].map(String::from).into(),
            false => vec!["--preset".into(), name.into()],
        }
    }

    fn environment(&mut self, format: u32) -> Value {
        let of_format = [(3, "${hostSystemName}"), (4, "${fileDir}"), (5, "a${pathListSep}b"), (2, "${generator}")];
        let mut values = vec!["", "plain", "${presetName}", "$penv{A}+", "${dollar}{x}$", "${sourceDirName}", "$x{y}"];
        values.extend(of_format.iter().filter(|it| format >= it.0).map(|it| it.1));
        let (a, b) = (self.pick(&values), self.pick(&["<$env{A}>", "$penv{B}:$env{A}", "b"]));
        let all = [("A", json!(a)), ("B", json!(b)), ("A", Value::Null), ("B", Value::Null)];
        Value::Object(
            all.into_iter().filter(|_| self.one_in(4)).map(|(name, value)| (name.to_owned(), value)).collect(),
        )
    }

    fn preset(&mut self, name: &str, format: u32) -> Value {
        let in_order = self.is_in_order;
        let only_if = |holds: bool| if holds { 2 } else { 99 };
        let indices = [json!({"start": 2, "stride": 2}), json!({"end": 6, "specificTests": [9]}), json!("numbers.txt")];
        let conditions = [
            json!({"type": "equals", "lhs": "${hostSystemName}", "rhs": "Windows"}),
            json!({"type": "not", "condition": {"type": "inList", "string": "$env{A}", "list": ["plain"]}}),
            json!({"type": "anyOf", "conditions": [false, {"type": "matches", "string": "${presetName}", "regex": "^m"}]}),
            json!(true),
            Value::Null,
        ];
        let repeat =
            json!({"mode": self.pick(&["until-fail", "until-pass", "after-timeout"]), "count": self.pick(&[1, 2, 3])});
        let all = [
            (1, 2, "environment", self.environment(format)),
            (10, 2, "inheritConfigureEnvironment", self.rng.bool().into()),
            (10, 2, "configuration", self.pick(&["Fast", "Slow", ""]).into()),
            (10, 3, "condition", conditions[self.rng.usize(..5)].clone()),
            (20, 2, "overwriteConfigurationFile", json!(["Site=${presetName}"])),
            (8, 2, "filter/include/name", json!(self.names())),
            (30, 2, "filter/include/name", self.pick(&["", "add${dollar}"]).into()),
            (14, 2, "filter/include/label", json!(self.labels())),
            (12, 2, "filter/include/index", indices[self.rng.usize(..3)].clone()),
            (12, 2, "filter/include/useUnion", self.rng.bool().into()),
            (12, 2, "filter/exclude/name", json!(self.names())),
            (14, 2, "filter/exclude/label", json!(self.labels())),
            (14, 2, "filter/exclude/fixtures/any", json!(self.fixtures())),
            (14, 2, "filter/exclude/fixtures/setup", json!(self.fixtures())),
            (14, 2, "filter/exclude/fixtures/cleanup", json!(self.fixtures())),
            (8, only_if(in_order && self.version >= SOUND_STOP), "execution/stopOnFailure", self.rng.bool().into()),
            (8, only_if(!in_order), "execution/jobs", self.pick(&[1, 3]).into()),
            (16, only_if(!in_order).max(11), "execution/jobs", "".into()),
            (12, only_if(!in_order), "execution/scheduleRandom", self.rng.bool().into()),
            (24, only_if(self.version >= SOUND_FAILOVER), "execution/enableFailover", self.rng.bool().into()),
            (8, 2, "execution/repeat", repeat),
            (12, 2, "execution/resourceSpecFile", self.pick(&["spec.json", "${sourceDir}/build/spec.json"]).into()),
            (12, 2, "execution/interactiveDebugging", self.rng.bool().into()),
            (12, 2, "execution/timeout", 900.into()),
            (20, 2, "execution/testLoad", 9999.into()),
            (8, 2, "execution/noTestsAction", self.pick(&["default", "error", "ignore"]).into()),
            (40, 2, "execution/showOnly", self.pick(&["human", "json-v1"]).into()),
            (8, 12, "execution/testPassthroughArguments", json!(["-x", "${presetName}"])),
            (6, 2, "output/outputOnFailure", self.rng.bool().into()),
            (12, 2, "output/verbosity", self.pick(&["default", "verbose", "extra"]).into()),
            (12, 2, "output/shortProgress", true.into()),
            (12, 2, "output/labelSummary", false.into()),
            // The oldest ctest does not read this field.
            (16, 6, "output/outputLogFile", "logs/out.txt".into()),
            (
                4,
                only_if(self.version >= JUNIT_FORM).max(6),
                "output/outputJUnitFile",
                self.pick(&["junit.xml", "${sourceDir}/build/reports/junit.xml"]).into(),
            ),
            (10, 2, "output/maxPassedTestOutputSize", 9.into()),
            (10, 2, "output/maxFailedTestOutputSize", 11.into()),
            (10, 5, "output/testOutputTruncation", self.pick(&["head", "middle"]).into()),
        ];
        let mut preset = json!({"name": name});
        for (one_in, since, place, value) in all {
            if format >= since && self.one_in(one_in) {
                *place.split('/').fold(&mut preset, |object, key| &mut object[key]) = value;
            }
        }
        preset
    }
}
