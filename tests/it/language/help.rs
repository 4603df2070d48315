//! `-h`, `--help`, and the tables of keys that the manual takes from the schema.

use crate::support::{Dir, project};
use regex::Regex;
use serde_json::Value;

#[test]
fn the_short_help_fits_one_screen_and_its_tasks_work() {
    let dir = Dir::new();
    let help = dir.rlit(&["-h"]).exits(0).stdout.clone();
    assert!(help.lines().count() < 24 && help.lines().all(|line| line.len() <= 80), "{help}");
    assert_eq!(dir.rlit(&["--lint", "-vh", "."]).stdout, help);

    let commands = help.lines().filter_map(|line| line.strip_prefix("  ")?.split("  ").next());
    let (tasks, options): (Vec<_>, Vec<_>) = commands.partition(|command| command.starts_with("rlit "));
    assert_eq!(tasks.len(), 5, "{help}");
    // The last task makes the suite that the others run.
    for task in tasks.iter().rev() {
        let task = task.replace("REGEX", ".");
        dir.rlit(&Vec::from_iter(task.split(' ').skip(1))).exits(0).never_says("has no effect");
    }
    let full = dir.rlit(&["--help"]).stdout;
    assert!(!options.is_empty());
    for flag in options.iter().filter_map(|option| option.split(' ').next()) {
        assert!(Regex::new(&format!(r"(?m)^ +(-., )?{flag}(,| <|$)")).unwrap().is_match(&full), "{flag}");
    }
}

#[test]
fn the_full_help_and_the_man_page_are_grouped_by_task() {
    let dir = Dir::new();
    let help = dir.rlit(&["--help"]);
    help.exits(0).says("RLIT_LOG=debug").never_says("Options:").never_says("--write-inputs");
    let in_order = ["Choose tests:", "--filter <", "Run tests:", "--threads <", "Write reports:", "--html <", "Other:"];
    let places = in_order.map(|text| help.stdout.find(text).expect(text));
    assert!(places.is_sorted(), "{}", help.stdout);
    let man = dir.rlit(&["--generate", "man"]);
    man.says("CHOOSE TESTS").says("Only tests whose names match");
    man.says("discovery, lease, verdict, cache and warm").says("RLIT_LOG=lease,cache");
}

/// The Markdown table of the keys of one TOML table.
fn table_of(keys: &serde_json::Map<String, Value>) -> String {
    let row = |(key, described): (&String, &Value)| {
        format!(
            "| `{key}` | {} |\n",
            described["description"].as_str().expect(key).replace('|', "\\|").replace('\n', " ")
        )
    };
    format!("| key | meaning |\n|---|---|\n{}", String::from_iter(keys.iter().map(row)))
}

/// Each table follows a line such as `<!-- schema:Backend -->`, which names its type in `keys.rs` or `tables.rs`.
#[test]
fn the_manuals_tables_of_keys_are_those_of_the_schema() {
    let schema: Value = serde_json::from_str(&Dir::new().rlit(&["--generate", "schema"]).stdout).unwrap();
    let path = project("docs/config.md");
    let page = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let nested = schema["definitions"].as_object().unwrap().iter().map(|(name, table)| (name.as_str(), table));
    let mut fresh = page.clone();
    for (name, table) in nested.chain([("Settings", &schema)]) {
        let Some(keys) = table["properties"].as_object() else { continue };
        let mark = format!("<!-- schema:{name} -->\n");
        let old = Regex::new(&format!(r"{mark}(\|.*\n)*")).unwrap().find(&fresh).map(|found| found.range());
        let old = old.unwrap_or_else(|| panic!("docs/config.md needs the line {mark}"));
        fresh.replace_range(old, &(mark + &table_of(keys)));
    }
    if std::env::var_os("RLIT_REFRESH_DOCS").is_some() {
        std::fs::write(path, fresh).unwrap();
    } else {
        let refresh = "RLIT_REFRESH_DOCS=1 cargo test --test it tables_of_keys";
        assert!(page == fresh, "docs/config.md differs from the comments in src/config/toml/; run: {refresh}");
    }
}
