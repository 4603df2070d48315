//! Tells from the text of a shell or CMake script that it is transparent. Whatever is not understood is not.

use regex::Regex;
use rlit_shell::quote;
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

const LARGEST_SCRIPT: u64 = 1 << 20;

/// The CMake commands that change nothing but variables, and print.
#[rustfmt::skip]
const PURE_COMMANDS: [&str; 14] = [
    "cmake_minimum_required", "cmake_policy", "else", "elseif", "endforeach", "endif", "foreach", "if", "list", "math",
    "message", "set", "string", "unset",
];

/// Whether a variable's name, or any text, may tell a test framework which cases to run or how to report them.
pub fn is_for_framework(text: &str) -> bool {
    ["GTEST_", "XML_OUTPUT_FILE", "TESTBRIDGE_", "TEST_SHARD_", "TEST_TOTAL_SHARDS"].iter().any(|it| text.contains(it))
}

/// The lines of a script that are neither blank nor comments.
fn lines_of(script: &Path) -> Option<Vec<String>> {
    let text = rlit_base::text::decode(&rlit_os::read_regular_file(script, LARGEST_SCRIPT).ok()?);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    Some(lines.map(str::to_owned).collect()).filter(|lines: &Vec<String>| !lines.iter().any(|it| is_for_framework(it)))
}

fn opaque(script: &Path) -> String {
    let name = script.file_name().unwrap_or_default().display();
    format!("its launcher {name} may do more than start a program with its arguments and pass on its status")
}

pub fn is_shell_script(file: &Path) -> bool {
    static FIRST_LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^#!.*[/ ](ba|da)?sh\b").unwrap());
    let mut start = Vec::new();
    let is_read = rlit_os::open_regular_file(file).and_then(|file| file.take(128).read_to_end(&mut start)).is_ok();
    is_read && FIRST_LINE.is_match(&String::from_utf8_lossy(&start))
}

/// Accepts a script that only sets variables, options and limits, and then runs `"$@"`.
pub fn check_shell(script: &Path) -> Result<(), String> {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        let variable = r"\$(?:[A-Za-z_]\w*|\{[A-Za-z_]\w*(?::?[-+][\w/.,:$]*)?\})";
        let word = format!(r#"(?:[\w/.,:=+%-]|{variable}|'[^'\n]*'|"(?:[^"\n$`\\]|{variable})*")*"#);
        let setting = format!(r"[A-Za-z_]\w*={word}");
        let line = format!(
            r"(?:export +)?{setting}|(?:export|unset)(?: +\w+)+|set +-[euxo]+(?: +pipefail)?|ulimit(?: +[\w-]+)+"
        );
        Regex::new(&format!(r#"^(?:(?:{line})\n)*(?:{setting} +)*(?:exec +)?(?:env +(?:{setting} +)*)?"\$@"$"#))
            .unwrap()
    });
    lines_of(script).filter(|lines| SHAPE.is_match(&lines.join("\n"))).map(drop).ok_or_else(|| opaque(script))
}

/// A transparent `cmake -P`, whose script runs the lists in one or two variables.
pub struct CMakeScript {
    /// The definitions other than those variables'.
    definitions: Vec<String>,
    variables: Vec<String>,
    path: String,
    pub program: String,
    pub arguments: Vec<String>,
}

/// Reads the arguments of `cmake`.
pub fn of_cmake(words: &[String], folder: &Path) -> Result<CMakeScript, String> {
    let (mut definitions, mut path, mut words) = (Vec::new(), None, words.iter());
    while let Some(word) = words.next() {
        let flag = word.get(..2).filter(|flag| ["-D", "-P"].contains(flag) && path.is_none());
        let value = flag.and_then(|_| if word.len() == 2 { words.next().map(String::as_str) } else { word.get(2..) });
        match flag.zip(value).ok_or_else(|| format!("its launcher cmake has the argument {word}"))? {
            ("-D", definition) => definitions.push(definition.to_owned()),
            (_, script) => path = Some(script.strip_prefix('=').unwrap_or(script).to_owned()),
        }
    }
    let path = path.ok_or("its launcher cmake runs no script")?;
    let refusal = || opaque(Path::new(&path));
    let variables = lines_of(&folder.join(&path)).and_then(|lines| variables_run(&lines)).filter(|_| cfg!(unix));
    let variables = variables.ok_or_else(refusal)?;
    let value_of = |definition: &str, variable: &str| {
        let (name, value) = definition.split_once('=')?;
        (name.split(':').next() == Some(variable)).then(|| value.to_owned())
    };
    let lists = variables.iter().filter_map(|name| definitions.iter().rev().find_map(|it| value_of(it, name)));
    let list = Vec::from_iter(lists).join(";");
    // CMake trims and unquotes the value of a definition.
    let is_plain = !list.contains(['[', ']', '\\', '\'', '"']) && list.split(';').all(|word| word.trim() == word);
    let mut command = list.split(';').filter(|word| !word.is_empty()).map(str::to_owned);
    let program = command.next().filter(|_| is_plain).ok_or_else(refusal)?;
    let arguments = command.collect();
    definitions.retain(|it| variables.iter().all(|name| value_of(it, name).is_none()));
    Ok(CMakeScript { definitions, variables, path, program, arguments })
}

/// The variables whose lists a script runs, if that is its last deed and it fails exactly when they do.
fn variables_run(lines: &[String]) -> Option<Vec<String>> {
    static ENDING: LazyLock<Regex> = LazyLock::new(|| {
        let command = r"^execute_process ?\( ?COMMAND \$\{(\w+)\}(?: \$\{(\w+)\})?(?: COMMAND_ECHO \w+)?";
        let test = r#"(?:(\w+)|NOT (\w+) (?:STR)?EQUAL "?0"?|NOT "?\$\{(\w+)\}"? (?:STR)?EQUAL "?0"?)"#;
        let checked =
            format!(r#"RESULT_VARIABLE (\w+) ?\) if ?\({test}\) message ?\(FATAL_ERROR "[^"]*"\) endif ?\(\)"#);
        Regex::new(&format!(r"{command} (?:COMMAND_ERROR_IS_FATAL (?:ANY|LAST) ?\)|{checked})$")).unwrap()
    });
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\w+)\s*\(").unwrap());
    let (before, ending) = lines.split_at(lines.iter().position(|line| line.starts_with("execute_process"))?);
    let ending = Vec::from_iter(ending.iter().flat_map(|line| line.split_whitespace())).join(" ");
    let found = ENDING.captures(&ending)?;
    let group = |number| found.get(number).map(|it| it.as_str());
    let variables = Vec::from_iter([1, 2].into_iter().filter_map(group).map(str::to_owned));

    let mut commands = before.iter().filter_map(|line| Some(COMMAND.captures(line)?[1].to_lowercase()));
    let is_pure = commands.all(|command| PURE_COMMANDS.contains(&&*command));
    // It must not look at the command, which `--by-case` changes, nor set it.
    let before = before.join("\n");
    let is_blind = !before.contains("CMAKE_ARG")
        && variables.iter().all(|name| !before.replace(&format!("NOT DEFINED {name})"), "").contains(name));
    (is_pure && is_blind && group(3) == [4, 5, 6].into_iter().find_map(group)).then_some(variables)
}

impl CMakeScript {
    /// The words of a shell that runs `cmake` with the program, and with its further words as that program's arguments.
    pub fn start(&self, cmake: &[String]) -> Vec<OsString> {
        let emptied = self.variables[1..].iter().map(|name| format!("{name}="));
        let definitions = self.definitions.iter().cloned().chain(emptied).map(|definition| format!("-D{definition}"));
        let words = Vec::from_iter(cmake.iter().cloned().chain(definitions).map(|word| quote(&word).into_owned()));
        let (words, variable, script) = (words.join(" "), &self.variables[0], quote(&self.path));
        let line = format!("IFS=';'; exec {words} \"-D{variable}=$0;$*\" -P {script}");
        ["/bin/sh", "-c", &line, &self.program].map(OsString::from).into()
    }
}
