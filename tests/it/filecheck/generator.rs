//! Seeded check files, inputs and options. Patterns are mostly cut from the input, so that many cases pass.

use fastrand::Rng;

#[derive(Debug)]
pub struct Case {
    pub checks: String,
    pub input: String,
    pub args: Vec<String>,
}

pub fn case(seed: u64) -> Case {
    let mut maker = Maker { rng: Rng::with_seed(seed), defined: Vec::new() };
    let (checks, input) = match maker.rng.u8(..10) {
        0..4 => maker.listing(),
        4..7 => maker.regexes(),
        7..9 => maker.arithmetic(),
        _ => maker.debris(),
    };
    let args = maker.options();
    Case { checks, input, args }
}

/// Choices are written as one string, with `¦` between them.
const WORDS: &str = "a¦b¦ab¦add¦Add¦%x¦%y1¦i32¦=¦,¦0¦7¦10¦-3¦0x1f¦ff¦1F¦007¦a.b¦(a)¦[1]¦{b}¦*¦\\¦é¦f:";
const DEBRIS: &str = "{{¦}}¦[[¦]]¦[[#¦[¦]¦(¦)¦{¦}¦|¦*¦+¦?¦\\¦\\1¦^¦$¦.¦-¦,¦:¦ ¦a¦b¦1¦0x¦08¦256¦V¦N¦$V¦@LINE¦@¦\
    %x¦%.2¦%#¦==¦add(¦[:alpha:]¦[.space.]¦[=a=]¦[:no:]¦{1,¦{2}¦a-z";
const HEADINGS: &str = "CHECK:¦CHECK-NEXT:¦CHECK-NOT:¦CHECK-DAG:¦CHECK-LABEL:¦CHECK-EMPTY:¦CHECK :¦CHECK_NEXT:¦\
    CHECK-NXT:¦CHECK-COUNT:¦CHECK-COUNT-0:¦CHECK-COUNT--1:¦CHECK-COUNT-2x:¦CHECK-COUNT-02:¦CHECK_COUNT-:¦\
    CHECK-COUNT-3000000000:¦CHECK-DAG-NOT:¦CHECK-NOT-SAME:¦CHECK-NOT-LABEL:¦CHECK_NOT-DAG:¦CHECK{LITERAL}:¦\
    CHECK-NOT{ LITERAL,LITERAL }:¦CHECK{}:¦CHECK{LITERAL,}:¦XCHECK:¦-CHECK:¦CHECKCHECK:¦CHECK-CHECK:¦\
    COM: CHECK:¦RUN: CHECK:¦COM-NEXT: CHECK:¦CHECK: COM:¦CHECK CHECK:¦OTHER:";

struct Maker {
    rng: Rng,
    /// Each variable so far, as a use of it and the word that it was meant to capture.
    defined: Vec<(String, String)>,
}

impl Maker {
    fn pick(&mut self, choices: &'static str) -> &'static str {
        let index = self.rng.usize(..choices.split('¦').count());
        choices.split('¦').nth(index).unwrap()
    }

    fn pair(&mut self, choices: &'static str) -> (&'static str, &'static str) {
        self.pick(choices).split_once('/').unwrap()
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn many(&mut self, least: usize, most: usize, mut make: impl FnMut(&mut Self) -> String) -> Vec<String> {
        (0..self.rng.usize(least..=most)).map(|_| make(self)).collect()
    }

    fn some(&mut self, least: usize, most: usize, choices: &'static str) -> String {
        self.many(least, most, |maker| maker.pick(choices).into()).concat()
    }

    fn options(&mut self) -> Vec<String> {
        let choices = [
            (5, "--strict-whitespace"),
            (5, "--match-full-lines"),
            (10, "--ignore-case"),
            (15, "--enable-var-scope"),
            (5, "--allow-deprecated-dag-overlap"),
            (30, "--allow-empty"),
            (8, "--implicit-check-not=ff¦-implicit-check-not={{b$|^7}}¦--implicit-check-not=[[V]]"),
            (2, "--implicit-check-not=¦--implicit-check-not=a{{¦--implicit-check-not=[[#@LINE]]"),
            (4, "--check-prefixes=CHECK,OTHER¦--check-prefix=OTHER¦--check-prefixes=CHECK,CHECK-NOT"),
            (30, "--allow-unused-prefixes"),
            (2, "--comment-prefixes=OTHER¦--comment-prefixes=CHECK¦--check-prefix=RUN"),
            (15, "-DV=a¦-DV=¦-D$V=a.b¦-DW=a=b¦-D#N=7¦-D#%x,M=0x1f¦-D#%d,$N=-3"),
            (3, "-DV=b¦-D#N=10¦-D#M=N+1¦-DN=7¦-D1=a¦-DV"),
            (60, "-v¦-vv"),
            (60, "--dump-input=always¦--dump-input=never"),
            (20, "--dump-input-context=0¦--dump-input-context=1"),
            (20, "--dump-input-filter=error¦--dump-input-filter=annotation¦--dump-input-filter=annotation-full"),
        ];
        let mut args = Vec::new();
        for (percent, choices) in choices {
            if self.chance(percent) {
                args.push(self.pick(choices).to_owned());
            }
        }
        args
    }

    /// Lines of words, and directives of every kind that walk down them.
    fn listing(&mut self) -> (String, String) {
        let lines: Vec<Vec<String>> =
            (0..self.rng.usize(1..12)).map(|_| self.many(0, 5, |maker| maker.pick(WORDS).into())).collect();
        let mut input = String::new();
        for line in &lines {
            input += self.pick("¦¦¦¦¦ ¦\t");
            input += &line.join(self.pick(" ¦ ¦ ¦ ¦ ¦  ¦\t"));
            input += self.pick("\n¦\n¦\n¦\n¦\n¦\r\n¦ \n");
        }
        if self.chance(8) {
            input = input.replacen('\n', self.pick("\r¦\n\r¦\r\r\n"), 2);
        }
        if self.chance(10) {
            input.pop();
        }
        let mut checks = Vec::new();
        let mut adjacent = false;
        for line in &lines {
            let follows = std::mem::replace(&mut adjacent, true);
            let (head, tail) = line.split_at(self.rng.usize(..=line.len()));
            match self.rng.u8(..20) {
                _ if line.is_empty() && follows => checks.push("CHECK-EMPTY:".to_owned()),
                _ if line.is_empty() => adjacent = false,
                0..6 if follows => checks.push(format!("CHECK-NEXT: {}", self.pattern(line))),
                6..8 if !head.is_empty() && !tail.is_empty() => {
                    checks.push(format!("CHECK: {}", self.pattern(head)));
                    checks.push(format!("CHECK-SAME: {}", self.pattern(tail)));
                }
                8..10 => checks.push(format!("CHECK-LABEL: {}", line.join(" "))),
                10..14 => {
                    let back = usize::from(self.chance(40) && !checks.is_empty());
                    for words in [tail, head].into_iter().filter(|words| !words.is_empty()) {
                        checks.insert(checks.len() - back, format!("CHECK-DAG: {}", self.pattern(words)));
                    }
                    adjacent = false;
                }
                14..17 => {
                    let words = self.many(1, 2, |maker| maker.pick(WORDS).into());
                    checks.push(format!("CHECK-NOT: {}", self.pattern(&words)));
                    adjacent = false;
                }
                17 => {
                    let heading = self.pick("CHECK-COUNT-1:¦CHECK-COUNT-2:¦CHECK{LITERAL}:¦OTHER:");
                    checks.push(format!("{heading} {}", line[0]));
                }
                _ => checks.push(format!("CHECK: {}", self.pattern(line))),
            }
        }
        if self.chance(5) {
            // Enough copies for a group to remember where each pattern got to.
            input += &self.some(30, 60, "a¦a¦b¦ab¦ ¦\n");
            let dag =
                |maker: &mut Self| format!("CHECK-DAG: {}", maker.pick("a¦a¦a¦b¦ab¦{{a+}}¦{{b?a}}¦{{a.?b}}¦{{b*}}"));
            checks = self.many(17, 22, dag);
        }
        (checks.join(self.pick("\n¦\n// ¦\r\n; ")) + "\n", input)
    }

    fn pattern(&mut self, words: &[String]) -> String {
        let parts: Vec<String> = words.iter().map(|word| self.stand_in(word)).collect();
        parts.join(" ")
    }

    /// Something that is likely to match `word`.
    fn stand_in(&mut self, word: &str) -> String {
        let earlier = self.defined.iter().find(|(_, captured)| captured == word).cloned();
        let is_number = word.parse::<i32>().is_ok();
        match (self.rng.u8(..40), earlier) {
            (0..25, Some((usage, _))) => usage,
            (0..12, _) if is_number || word == "0x1f" => {
                let (format, name) = if is_number { ("%d", self.pick("I¦J¦$K")) } else { ("%#x", "H") };
                self.define(format!("[[#{name}]]"), word);
                format!("[[#{format},{name}:]]")
            }
            (12..18, _) => {
                let name = self.pick("V¦W¦X¦$V");
                self.define(format!("[[{name}]]"), word);
                format!("[[{name}:{}]]", self.pick("[^ ]+¦[^ ]+¦.*¦[^ ]*¦[[:graph:]]+¦(%|-)?[a-z0-9]+"))
            }
            (18..23, _) => format!("{{{{{}}}}}", self.pick(".*¦.+¦[^ ]+¦.*$¦[[:space:]]*[^ ]+¦a|ab|[^ ]*")),
            (23, _) if self.chance(30) => self.pick(WORDS).into(),
            (24, _) if self.chance(30) => word.to_uppercase(),
            _ => word.into(),
        }
    }

    fn define(&mut self, usage: String, word: &str) {
        self.defined.retain(|(other, _)| *other != usage);
        self.defined.push((usage, word.into()));
    }

    /// Ambiguous expressions over a few letters, where the verdict hangs on which match is chosen.
    fn regexes(&mut self) -> (String, String) {
        let mut checks = String::new();
        for _ in 0..self.rng.usize(1..=2) {
            let mut captured = Vec::new();
            let parts = self.many(1, 4, |maker| match maker.rng.u8(..10) {
                0..4 => {
                    let name = maker.pick("V¦W¦X");
                    captured.push(name);
                    format!("[[{name}:{}]]", maker.regex(0))
                }
                4 | 5 if !captured.is_empty() => format!("[[{}]]", captured[0]),
                6 => maker.pick("a¦b¦ab¦c¦{{^}}¦{{$}}¦{{[[:<:]].}}¦{{[[:>:]].}}").into(),
                _ => format!("{{{{{}()}}}}", maker.regex(0)),
            });
            checks += &format!("CHECK: {}\n", parts.concat());
            if let Some(name) = self.rng.choice(captured) {
                checks += &format!("{} [[{name}]]{}\n", self.pick("CHECK:¦CHECK-NOT:¦CHECK-NEXT:"), self.pick("¦c"));
            }
        }
        (checks, self.some(4, 40, "a¦a¦a¦b¦b¦c¦ab¦abc¦A¦ ¦\n"))
    }

    fn regex(&mut self, depth: u8) -> String {
        let branches = if self.chance(30) { 3 } else { 1 };
        let branch = |maker: &mut Self| maker.many(1, 3, |maker| maker.repeated(depth)).concat();
        self.many(1, branches, branch).join("|")
    }

    fn repeated(&mut self, depth: u8) -> String {
        let atom = match depth < 2 && self.chance(20) {
            true => format!("({})", self.regex(depth + 1)),
            false => self.pick("a¦a¦a¦b¦b¦c¦B¦.¦[ab]¦[^a]¦[a-c]¦[[:space:]]¦[[:upper:]]¦\\a").into(),
        };
        atom + self.pick("¦¦¦¦¦¦*¦*¦+¦?¦?¦{2}¦{0,2}¦{1,3}¦{2,}")
    }

    /// Numeric blocks, against a list of the values that they are likely to have.
    fn arithmetic(&mut self) -> (String, String) {
        let (n, first) = self.pair("N:/12¦ N : /07¦N:/18446744073709551615¦%d,N:/-2¦%x,N:/1c¦%.2u,N:/07¦%.2,N:/7");
        let (m, second) = self.pair("M:/3¦M:/0¦M:==3/3¦%d,M:/-1¦%X,M:/A¦%#x,M:/0x3¦%#.3X,M:/0x00A");
        let mut checks = format!("CHECK: [[#{n}]] [[#{m}]]\n");
        for _ in 0..self.rng.usize(1..=2) {
            let heading = self.pick("CHECK-DAG:¦CHECK-DAG:¦CHECK:¦CHECK-NOT:¦CHECK-LABEL: 1\nCHECK:");
            let format = self.pick("¦¦%u,¦%d,¦%d,¦%d,¦%d,¦%x,¦%#X,¦%.3d,¦%.2,¦ %#.2x ,");
            let name = self.pick("¦¦¦¦¦¦¦¦N:¦P:¦P:==¦==");
            checks += &match self.chance(10) {
                true => format!("{heading} [[@LINE{}]]\n", self.pick("¦+1¦-1¦-9¦ + 1¦+N¦+0x1¦+1+1¦+-1")),
                false => format!("{heading} [[#{format}{name}{}]]\n", self.sum(0)),
            };
        }
        let mut input = format!("{first} {second}\n");
        for _ in 0..3 {
            for value in -5..30 {
                input += &format!("{value} {value:03} {:#x}{}", i32::abs(value), self.pick(" ¦ ¦ ¦\n"));
            }
        }
        (checks, input)
    }

    fn sum(&mut self, depth: u8) -> String {
        let operator = self.pick("+¦-¦ + ¦ - ");
        let operand = |maker: &mut Self| match maker.rng.u8(..10) {
            0 if depth < 2 => format!("({})", maker.sum(depth + 1)),
            1 | 2 if depth < 2 => {
                let function = maker.pick("add¦sub¦mul¦div¦min¦max ");
                format!("{function}({}, {})", maker.sum(depth + 1), maker.sum(depth + 1))
            }
            _ => maker.pick("N¦N¦N¦M¦M¦@LINE¦0¦1¦2¦-2¦010¦0xA¦0b11¦0x8000000000000000¦P").into(),
        };
        self.many(1, 2, operand).join(operator)
    }

    /// Pieces of syntax in any order.
    fn debris(&mut self) -> (String, String) {
        let lines = self.many(1, 2, |maker| {
            let heading = if maker.chance(50) { "CHECK:" } else { maker.pick(HEADINGS) };
            let (open, close) = maker.pair("a/¦{{/}}¦{{[/]}}¦[[V:/]]¦[[#/]]¦[[/]]");
            format!("{heading} {open}{}{close}\n", maker.some(0, 4, DEBRIS))
        });
        (lines.concat(), self.some(0, 30, DEBRIS))
    }
}
