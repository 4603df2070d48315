//! Splits a command that builds one source file into its compile and its link.

use crate::backend::toolchain::Driver;
use rlit_os::with_ending;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Flags whose value is the next word.
const WITH_VALUE: [&str; 15] = [
    "-D",
    "-I",
    "-U",
    "-arch",
    "-ccbin",
    "-gencode",
    "-idirafter",
    "-imacros",
    "-include",
    "-iquote",
    "-isysroot",
    "-isystem",
    "-mllvm",
    "-target",
    "--sysroot",
];

const LINK_WITH_VALUE: [&str; 4] = ["-L", "-l", "-Xlinker", "-framework"];

const LINK_ONLY: [&str; 10] =
    ["-L", "-l", "-Wl,", "-shared", "-static", "-rdynamic", "-pie", "-no-pie", "-fuse-ld=", "--hip-link"];

/// How flags start that ask for no output file, or for side files, or that read inputs which the preprocessor does
/// not list.
const UNCACHEABLE: &[&str] = &[
    "@",
    "-###",
    "-E",
    "-M",
    "--coverage",
    "--genco",
    "--ptx",
    "--save-temps",
    "-cubin",
    "-fatbin",
    "-fmodule",
    "-fplugin",
    "-fpass-plugin",
    "-fprofile-",
    "-fsave-optimization-record",
    "-fstack-usage",
    "-fdump-",
    "-fsycl-device-only",
    "-fsyntax-only",
    "-ftest-coverage",
    "-ftime-trace",
    "-gsplit-dwarf",
    "-include-pch",
    "-load",
    "-ptx",
    "-save-temps",
];

/// How flags start that ask for an output which cannot be linked.
const UNLINKABLE: [&str; 5] =
    ["--cuda-device-only", "--cuda-host-only", "--offload-device-only", "--offload-host-only", "-emit-"];

#[derive(Debug)]
pub struct Split {
    pub driver: Driver,
    /// The compiler and the flags of both steps.
    pub common: Vec<OsString>,
    /// The file, after any `-x LANGUAGE`.
    pub source: Vec<OsString>,
    pub output: PathBuf,
    /// `-c` or `-S`.
    step: &'static str,
    /// What follows the object. `None` if the test itself asked for no link.
    link_flags: Option<Vec<OsString>>,
}

impl Split {
    /// `head` is the compiler with its flags, and `tail` the source with all that follows it.
    pub fn new(head: &[OsString], tail: &[OsString]) -> Option<Split> {
        let ((compiler, before), (file, after)) = (head.split_first()?, tail.split_first()?);
        let (mut common, mut source, mut link_flags) = (vec![compiler.clone()], Vec::new(), Vec::new());
        let (mut output, mut step) = (None, None);
        let mut words = before.iter().chain(after).enumerate();
        while let Some((position, word)) = words.next() {
            let text = word.to_str()?;
            let starts = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
            let mut pair = || Some([word.clone(), words.next()?.1.clone()]);
            match text {
                "-c" => step = step.or(Some("-c")),
                "-S" => step = Some("-S"),
                "-o" => output = Some(PathBuf::from(&pair()?[1])),
                "-x" if position < before.len() => source.extend(pair()?),
                "-x" => drop(pair().filter(|[_, language]| language == "none")?),
                _ if LINK_WITH_VALUE.contains(&text) => link_flags.extend(pair()?),
                _ if WITH_VALUE.contains(&text) || text.starts_with("-X") && !text.starts_with("-Xcompiler=") => {
                    let pair = pair()?;
                    let value = pair[1].to_string_lossy();
                    if UNCACHEABLE.iter().any(|start| value.starts_with(start)) {
                        return None;
                    }
                    common.extend(pair);
                }
                _ if starts(UNCACHEABLE) || starts(&["-o", "-x"]) => return None,
                _ if starts(&LINK_ONLY) => link_flags.push(word.clone()),
                _ if text.starts_with('-') => common.push(word.clone()),
                // Another source, or a library whose place on the line matters.
                _ if position < before.len() || ![".o", ".a", ".so"].iter().any(|end| text.ends_with(end)) => {
                    return None;
                }
                _ => link_flags.push(word.clone()),
            }
        }
        let unlinkable = |word: &OsString| UNLINKABLE.iter().any(|start| word.to_string_lossy().starts_with(start));
        if step.is_none() && common.iter().any(unlinkable) {
            return None;
        }
        source.push(file.clone());
        Some(Split {
            driver: Driver::of(Path::new(compiler)).unwrap_or(Driver::Clang),
            common,
            source,
            // Nothing may be put beside /dev/null.
            output: output.filter(|output| output.is_file() || !output.exists() && output != Path::new("-"))?,
            step: step.unwrap_or("-c"),
            link_flags: step.is_none().then_some(link_flags),
        })
    }

    /// Where the list of inputs is kept between runs.
    pub fn notes(&self) -> PathBuf {
        with_ending(&self.output, ".inputs")
    }

    /// Holds the command that failed last time, if one did.
    pub fn failure_mark(&self) -> PathBuf {
        with_ending(&self.output, ".uncached")
    }

    fn object(&self) -> PathBuf {
        with_ending(&self.output, if self.link_flags.is_some() { ".cached.o" } else { "" })
    }

    /// The fingerprint goes in a flag that every cache hashes and that leaves the code as it is.
    pub fn compile(&self, fingerprint: &str) -> Vec<OsString> {
        let through = if self.driver == Driver::Nvcc { "-Xcompiler=" } else { "" };
        let flags = [format!("{through}-frandom-seed={fingerprint}").into(), self.step.into()];
        [&self.common[..], &flags, &self.source, &["-o".into(), self.object().into()]].concat()
    }

    pub fn link(&self) -> Option<Vec<OsString>> {
        let mut words = self.common.clone();
        if !matches!(self.driver, Driver::Nvcc | Driver::Gcc) {
            words.push("-Wno-unused-command-line-argument".into());
        }
        words.push(self.object().into());
        words.extend(self.link_flags.clone()?);
        words.extend(["-o".into(), self.output.clone().into()]);
        Some(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: &str) -> Option<(String, Option<String>)> {
        let words = |text: &str| text.split(' ').map(OsString::from).collect::<Vec<_>>();
        let text = |words: Vec<OsString>| words.join(" ".as_ref()).into_string().unwrap();
        let (head, tail) = line.split_once(" -- ").unwrap();
        Split::new(&words(head), &words(tail)).map(|split| (text(split.compile("F")), split.link().map(text)))
    }

    #[test]
    fn each_flag_goes_to_the_steps_that_need_it() {
        let (compile, link) = split("g++ -O2 -x c++ -- a.c -x none -lm -I inc b.o -o t -DX=1").unwrap();
        assert_eq!(compile, "g++ -O2 -I inc -DX=1 -frandom-seed=F -c -x c++ a.c -o t.cached.o");
        assert_eq!(link.unwrap(), "g++ -O2 -I inc -DX=1 t.cached.o -lm b.o -o t");
        let (compile, link) = split("nvcc -- a.cu -c -o t.o").unwrap();
        assert_eq!((&*compile, link), ("nvcc -Xcompiler=-frandom-seed=F -c a.cu -o t.o", None));
    }

    #[test]
    fn what_is_not_one_plain_build_is_left_whole() {
        for tail in
            ["", " -E -o t", " b.c -o t", " -o -", " -o", " -MD -o t", " @flags -o t", " -Xclang -emit-llvm -o t"]
        {
            assert_eq!(split(&format!("cc -- a.c{tail}")), None, "{tail}");
        }
    }
}
